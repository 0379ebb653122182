"""The CI identities and their grants, derived from the stacks with no I/O."""

from collections.abc import Iterator, Sequence

from cxwire.bootstrap.environments import check_name
from cxwire.bootstrap.settings import POOL_ID, Settings
from cxwire.errors import FileError, Problem
from cxwire.stack import Stack
from cxwire.wiring import Grant, Resource, Wiring
from cxwire.wiring.connections import distinct
from cxwire.wiring.deployer import owned_by_others, to_deploy, to_preview, verifier_role
from cxwire.wiring.model import Account, Api

FEDERATION = "roles/iam.workloadIdentityUser"
# Google counts some calls against the caller's own project, so those APIs must be on there too.
_SERVICES = ("cloudkms", "cloudresourcemanager", "iam", "iamcredentials", "serviceusage", "storage", "sts")


def pool_name(project_number: str) -> str:
    return f"projects/{project_number}/locations/global/workloadIdentityPools/{POOL_ID}"


def ci_wiring(settings: Settings, project_number: str, stacks: Sequence[Stack]) -> Wiring:
    def federated(account: Account, purpose: str) -> Grant:
        jobs = f"principalSet://iam.googleapis.com/{pool_name(project_number)}/attribute.purpose/{purpose}"
        return Grant(
            resource=Resource("account", account.project, account.email), role=FEDERATION, member=jobs
        )

    wanted = [federated(settings.previewer, "preview"), federated(settings.auditor, "audit")]
    for stack in stacks:
        check_name(stack)
        _refuse_shared_project(settings, stack)
        wanted += [
            federated(settings.deployer(stack.name), f"deploy-{stack.name}"),
            *_grants(settings, stack),
        ]
    grants = tuple(distinct(wanted).values())
    return Wiring(
        stack="bootstrap",
        apis=tuple(Api(settings.project, f"{service}.googleapis.com") for service in _SERVICES),
        accounts=(settings.previewer, settings.auditor, *(settings.deployer(stack.name) for stack in stacks)),
        custom_roles=tuple(sorted({g.custom_role for g in grants if g.custom_role and not g.manual})),
        grants=grants,
        service_agents={},
        apps={},
        callers={},
        targets={},
        connections=(),
        tools=(),
        registry_entries=(),
        warnings=(),
    )


def _grants(settings: Settings, stack: Stack) -> Iterator[Grant]:
    deployer, others = settings.deployer(stack.name), owned_by_others(stack)
    verifiers = [verifier_role(project.id) for project in stack.projects.values()]
    for account, project, role, custom in (
        *((settings.previewer, need.project, need.task.role, None) for need in to_preview(stack)),
        *((deployer, need.project, need.task.role, None) for need in to_deploy(stack)),
        *((who, role.project, role.name, role) for role in verifiers for who in (deployer, settings.auditor)),
    ):
        yield Grant(
            resource=Resource("project", project),
            role=role,
            custom_role=custom,
            member=account.member,
            manual=project in others,
        )


def _refuse_shared_project(settings: Settings, stack: Stack) -> None:
    for key, project in stack.projects.items():
        if project.id == settings.project:
            cause = (
                f"{project.id} is also the bootstrap's project, so whoever deploys {stack.name} "
                "could take over every other environment."
            )
            fix = "Give CI a project of its own: `pulumi config set project ID`."
            raise FileError([Problem(stack.locate("projects", key), cause, fix)])
