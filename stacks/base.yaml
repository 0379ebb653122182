# yaml-language-server: $schema=stack.schema.json
# What all environments share. Each of them names its own projects.
apps:
  support:
    location: us
    calls:
      weather_agent:
        agents: [root-agent]
        inputs: {city: user_city}            # remote variable: app variable
        outputs: {forecast: last_forecast}
        stateful: true
      billing_agent: {agents: [root-agent]}
      research_agent: {agents: [root-agent]}
      servicenow: {agents: [root-agent]}

remotes:
  weather_agent:
    kind: cloud_run
    project: agents
    region: us-central1
    service: weather
    card: cards/weather.json
  billing_agent:
    kind: ces_app
    project: billing
    location: us
    app: billing
    card:
      description: Explains invoices and refunds.
      version: 1.0.0
      skills:
        - {id: explain_invoice, description: Explains one invoice., tags: [billing]}
  research_agent:
    kind: agent_engine
    project: agents
    region: us-central1
    card: cards/research.json
  servicenow:
    kind: external
    url: https://acme.example.com/api/sn_aia/a2a/v2/agent/id/5f1d0c2ab3e84a10
    via: bridge                              # it speaks JSON-RPC 0.3, which CES is not known to
    auth: {kind: api_key, header: x-sn-apikey, secret: servicenow-key}
    card: cards/servicenow.json

secrets:
  servicenow-key: {source: manual}           # cxwire secret set servicenow-key -s STACK

callers:
  contact-center:                            # a service account of this id is created
    calls: [support]
