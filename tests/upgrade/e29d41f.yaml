# Written for the release e29d41f, and never brought up to date: users' files are not either.
# The test deploys it, then drops every line about the fax vendor, and then lengthens the timeout.
projects:
  default: {id: acme-support-dev, number: 481516234200}
  agents: {id: acme-agents-dev, number: 271828182845}

apps:
  support:
    location: us
    deployment: phone-line
    calls:
      weather: {agents: [root-agent]}
      tickets: {agents: [root-agent], timeout: 20s}
      servicenow: {agents: [root-agent]}
      manuals: {agents: [root-agent], operations: [search]}
      fax: {agents: [root-agent]}

remotes:
  weather:
    kind: cloud_run
    project: agents
    region: us-central1
    service: weather
    card: &card
      description: Answers.
      version: 1.0.0
      skills: [{id: answer, description: Answers., tags: [test]}]
  tickets:
    kind: external
    url: https://tickets.example.com/a2a
    auth: {kind: api_key, header: x-api-key, secret: tickets-key}
    card: *card
  servicenow:
    kind: external
    url: https://acme.example.com/a2a
    auth: {kind: api_key, header: x-sn-apikey, secret: servicenow-key}
    card: *card
  manuals: {kind: external, url: "https://docs.example.com/mcp/", mcp: true, auth: {kind: none}}
  fax: {kind: external, url: "https://fax.example.com/a2a", auth: {kind: api_key, header: key, secret: fax-key}, card: *card}

secrets:
  tickets-key: {source: pulumi}
  servicenow-key: {source: manual}
  fax-key: {source: pulumi}

callers:
  contact-center: {calls: [support]}

alerts:
  notify: [oncall@example.com]
