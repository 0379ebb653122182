# Two MCP servers that stand in for each other, and an app that calls an app in another project, all in the EU.
projects:
  default: {id: harbour-bank-front, number: 602214076001}
  loans: {id: harbour-bank-loans, number: 662607015002}
apps:
  identity:
    location: eu
    calls:
      checks_west: {agents: [id-checker]}
      checks_north: {agents: [id-checker]}
  accounts:
    location: eu
    calls:
      loans_desk: {agents: [root-agent], tool: {execution: synchronous}}
remotes:
  checks_west: &checks {kind: cloud_run, region: europe-west1, service: checks-west, path: /mcp/, mcp: true}
  checks_north: {<<: *checks, region: europe-north1, service: checks-north}
  loans_desk:
    kind: ces_app
    project: loans
    location: eu
    app: loans-desk
    card:
      description: Answers questions about loans.
      version: 1.0.0
      skills: [{id: rates, description: Gives today's rates., tags: [loans]}]
# Grants: run.invoker on checks-west; run.invoker on checks-north; ces.client on harbour-bank-loans
