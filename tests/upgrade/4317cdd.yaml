# Written for the release 4317cdd, and never brought up to date: users' files are not either.
projects:
  default: {id: acme-support-dev, number: 481516234200}
  agents: {id: acme-agents-dev, number: 271828182845}
  billing: {id: acme-billing-dev}

apps:
  support:
    location: us
    create: {instruction: You answer questions., on_destroy: delete}
    access: narrow
    calls:
      weather_agent: {agents: [root], inputs: {city: user_city}, outputs: {city: last_city}, stateful: true}
      research: {agents: [root], timeout: 45s}
      billing_agent:
      crm: {agents: [root]}
      a_remote_whose_key_has_forty_characters_: {agents: [root]}
  desk:
    location: eu
    deployment: live
    calls:
      crm: {agents: [root]}
      tickets: {agents: [root, front-desk]}
      legacy_engine: {agents: [front-desk]}
      partner:

remotes:
  weather_agent:
    kind: cloud_run
    project: agents
    region: us-central1
    service: weather
    deploy:
      image: us-central1-docker.pkg.dev/acme-agents-dev/agents/weather:1.0.0
      env: {MODE: "1.10"}
      secrets: {CRM_KEY: crm-key}
      roles: [roles/aiplatform.user]
    register: true
    card: &card
      description: Answers.
      version: 1.0.0
      skills: [{id: answer, description: Answers., tags: [test]}]
  research:
    kind: agent_engine
    project: agents
    region: us-central1
    access: narrow
    deploy: {source: ../agent, entrypoint: "main:agent"}
    card: *card
  legacy_engine: {kind: agent_engine, project: agents, region: us-central1, engine: 4611686018427387904, card: *card}
  billing_agent: {kind: ces_app, project: billing, location: us, app: billing, access: narrow, card: *card}
  crm:
    kind: external
    url: https://crm.example.com/a2a
    auth: {kind: api_key, header: x-api-key, secret: crm-key}
    card: *card
  tickets:
    kind: external
    url: https://tickets.example.com/a2a
    auth: {kind: oauth, client_id: acme, secret: tickets-client, token_url: "https://tickets.example.com/token"}
    card: *card
  a_remote_whose_key_has_forty_characters_:
    kind: external
    url: https://long.example.com/a2a
    auth: {kind: api_key, query: key, secret: shared-key}
    card: *card
  partner:
    kind: external
    url: https://partner.example.com/a2a
    auth: {kind: service_account, email: partner-calls@acme-support-dev.iam.gserviceaccount.com}
    card: *card

secrets:
  crm-key: {source: pulumi}
  tickets-client: {source: manual}
  shared-key: {source: existing, version: 2}

callers:
  contact-center: {calls: [support, weather_agent], impersonators: ["group:qa@example.com"]}
  qa: {member: "group:qa@example.com", calls: [desk, research], access: narrow}
