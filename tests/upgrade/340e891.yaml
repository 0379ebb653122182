# Written for the release 340e891, and never brought up to date: users' files are not either.
projects:
  default: {id: acme-support-dev, number: 481516234200}
  agents: {id: acme-agents-dev, number: 271828182845}

apps:
  support:
    location: us
    deployment: phone-line
    calls:
      weather: {agents: [root-agent], inputs: {city: user_city}, stateful: true}
      research: {agents: [root-agent]}
      tickets: {agents: [root-agent]}
      servicenow: {agents: [root-agent]}
      orders_api: {agents: [root-agent], operations: [get_order], adopt: true}
      manuals: {agents: [root-agent]}
  returns:
    location: us

remotes:
  weather:
    kind: cloud_run
    project: agents
    region: us-central1
    service: weather
    deploy: {source: ../service, calls: [research]}
    card: &card
      description: Answers.
      version: 1.0.0
      skills: [{id: answer, description: Answers., tags: [test]}]
  research:
    kind: agent_engine
    project: agents
    region: us-central1
    deploy: {source: ../agent, entrypoint: "main:agent"}
    card: *card
  tickets:
    kind: external
    url: https://tickets.example.com/a2a
    auth: {kind: api_key, header: x-api-key, secret: tickets-key}
    card: *card
  servicenow:
    kind: external
    url: https://acme.example.com/a2a
    via: bridge
    auth: {kind: api_key, header: x-sn-apikey, secret: servicenow-key}
    card: {<<: *card, url: "https://acme.example.com/a2a", preferredTransport: JSONRPC, protocolVersion: 0.3.0}
  orders_api: {kind: cloud_run, project: agents, region: us-central1, service: orders, openapi: orders.json}
  manuals: {kind: external, url: "https://docs.example.com/mcp/", mcp: true, auth: {kind: none}}

secrets:
  tickets-key: {source: pulumi}
  servicenow-key: {source: manual}

callers:
  contact-center: {calls: [support, research]}
