"""What a stack expects to exist already, in the services that `pulumi up` also deploys to."""

from cxwire.sandbox.emulator import policies
from cxwire.sandbox.emulator.access import add_service_agent
from cxwire.sandbox.emulator.cloud import RESOURCE_MANAGER, Cloud, Json, now, project_resource
from cxwire.sandbox.services.accounts import account_email, add_account, default_account
from cxwire.sandbox.services.run import service_outputs
from cxwire.sandbox.services.secrets import add_version
from cxwire.wiring import Wiring
from cxwire.wiring.owned import Build
from cxwire.wiring.targets import ExpectedEngine, ExpectedService

_MAX_VERSIONS = 1000


def add_existing(cloud: Cloud, resource: str, body: Json) -> bool:
    """Add something that was there before the stack, and enable its API. False if it is not new."""
    if not cloud.first_time(resource):
        return False
    cloud.enable(cloud.project_of(resource), resource.split("/")[2])
    cloud.add(resource, {"createTime": now(), "etag": cloud.etag()} | body)
    return True


def add_projects(cloud: Cloud, *wirings: Wiring) -> None:
    projects = (project for wiring in wirings for project in wiring.projects)
    for project in sorted(projects, key=lambda project: not project.number):
        cloud.add_project(project.id, project.number)


def add_default_accounts(cloud: Cloud) -> None:
    """Google makes these two in nearly every project, and each is an Editor unless someone has seen to it."""
    for project in [each["projectId"] for each in cloud.children(f"{RESOURCE_MANAGER}/projects")]:
        compute = default_account(cloud, project)
        if cloud.first_time(f"//iam.googleapis.com/projects/{project}/serviceAccounts/{compute}"):
            agent = f"{cloud.project_number(project)}@cloudservices.gserviceaccount.com"
            add_account(cloud, project, compute, {"displayName": "Default compute service account"})
            add_service_agent(cloud, agent)
            for email in (compute, agent):
                policies.grant(cloud, project_resource(project), "roles/editor", f"serviceAccount:{email}")


def add_hosted_agents(cloud: Cloud, wiring: Wiring) -> None:
    for target in wiring.targets.values():
        match target.expected:
            case ExpectedEngine(engine=engine, hosted=None):
                add_existing(cloud, engine.full_name, {"displayName": target.name})
            case ExpectedService(service=service, account=None, audience=audience):
                body: Json = {
                    "template": {"containers": [{"image": service.id}]},
                    "ingress": "INGRESS_TRAFFIC_ALL",
                }
                body |= service_outputs(cloud, service.name) | (
                    {"customAudiences": [audience]} if audience else {}
                )
                if not audience and (address := "/".join(target.url.split("/")[:3])) not in body["urls"]:
                    body["urls"].append(address)  # an older address, which no name gives
                add_existing(cloud, service.full_name, body)


def add_repositories(cloud: Cloud, wiring: Wiring) -> None:
    built = {build.repository for build in wiring.owned_of(Build)}
    for grant in wiring.grants:
        if grant.resource.kind == "repository" and grant.resource not in built:
            cloud.add_project(grant.resource.project)
            add_existing(cloud, grant.resource.full_name, {"format": "DOCKER"})


def add_secrets(cloud: Cloud, wiring: Wiring) -> None:
    for secret in (each for each in wiring.secrets.values() if each.source == "existing"):
        resource, wanted = secret.resource.full_name, int(secret.version.replace("latest", "1"))
        if add_existing(cloud, resource, {"replication": {"automatic": {}}}):
            for number in range(1, min(wanted, _MAX_VERSIONS) + 1):
                add_version(cloud, resource, f"existing-{secret.id}-{number}".encode())


def add_accounts(cloud: Cloud, wiring: Wiring) -> None:
    made = {
        *wiring.service_agents.values(),
        *wiring.google_agents,
        *(each.member for each in wiring.accounts),
    }
    members = {*wiring.callers.values(), *(grant.member for grant in wiring.grants)}
    needs = (need.resource for target in wiring.targets.values() for need in target.needs)
    members |= {f"serviceAccount:{each.id}" for each in needs if each.kind == "account"}
    domains = {account_email(project.id, ""): project.id for project in wiring.projects}
    for email in sorted(
        each.partition(":")[2] for each in members - made if each.startswith("serviceAccount:")
    ):
        project = domains.get(email[email.index("@") :])
        if not project:
            add_service_agent(cloud, email)
        elif cloud.first_time(f"//iam.googleapis.com/projects/{project}/serviceAccounts/{email}"):
            add_account(cloud, project, email, {})
