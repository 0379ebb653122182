# An app that calls a container on Agent Engine, which calls a private API under its own account.
projects:
  default: {id: fernleaf-garden, number: 137035999004}
apps:
  shop:
    location: us
    create: {instruction: You help customers to choose plants.}
    calls:
      adviser: {inputs: {garden: garden_size}, stateful: true}
remotes:
  catalogue: {kind: cloud_run, region: us-central1, service: catalogue, openapi: ../../stacks/specs/orders.yaml}
  adviser:
    kind: agent_engine
    region: us-central1
    path: /a2a/v1
    access: narrow
    deploy:
      image: us-central1-docker.pkg.dev/fernleaf-garden/agents/adviser:1
      roles: [roles/aiplatform.user]
      calls: [catalogue]
    card:
      description: Recommends plants.
      version: 1.0.0
      skills: [{id: advise, description: Recommends plants for a garden., tags: [plants]}]
# Grants: cxwireEngineQuery on an engine; run.invoker on catalogue; aiplatform.user on fernleaf-garden
# Grants: artifactregistry.reader on agents
