# yaml-language-server: $schema=stack.schema.json
extends: base.yaml
production: true

projects:
  default: {id: acme-support-prod, number: 141421356237}
  agents: {id: acme-agents-prod, number: 173205080756}
  billing: {id: acme-billing-prod, number: 223606797749}

apps:
  support:
    access: narrow                           # callers reach this app, and no other in the project
    calls:
      salesforce: {agents: [root-agent]}

remotes:
  billing_agent:
    deployment: production
    access: narrow
    grant: manual                            # the billing team runs the command that the plan prints
  research_agent:
    engine: 5764607523034234880
    access: narrow
  salesforce:
    kind: external
    url: https://crm.example.com/a2a
    auth:
      kind: oauth
      client_id: acme
      secret: salesforce-client
      token_url: https://crm.example.com/token
      scopes: [api]
    card: cards/salesforce.json
  hr_agent:
    kind: gemini_enterprise
    location: us
    display_name: HR Agent

secrets:
  salesforce-client: {source: manual}

callers:
  contact-center:
    calls: [support, hr_agent]
