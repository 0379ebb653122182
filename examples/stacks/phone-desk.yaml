# A phone line whose app uses an OpenAPI service and a hosted sales agent, which itself calls that service.
projects:
  default: {id: lakeside-repairs, number: 299792458003}
apps:
  desk:
    location: us
    deployment: phone-line
    calls:
      orders: {agents: [front-desk], operations: [get_order]}
      sales: {agents: [front-desk], stateful: true, timeout: 45s}
remotes:
  orders: {kind: cloud_run, region: us-central1, service: orders, openapi: ../../stacks/specs/orders.yaml}
  sales:
    kind: cloud_run
    region: us-central1
    service: sales
    deploy:
      image: us-central1-docker.pkg.dev/lakeside-repairs/agents/sales:1
      roles: [roles/aiplatform.user]
      calls: [orders]
    card:
      description: Sells parts and service plans.
      version: 1.0.0
      skills: [{id: sell, description: Puts an order together., tags: [sales]}]
# Grants: run.invoker on orders; run.invoker on sales; aiplatform.user on lakeside-repairs
