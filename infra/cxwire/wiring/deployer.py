"""What an identity must hold to preview, deploy and verify a stack, and how the bootstrap grants it in CI.

CI's deployer gets what deploying needs, and nothing that would let it take over a project.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from cxwire.errors import FileError, Problem
from cxwire.wiring import tasks
from cxwire.wiring.derive import Wirable, wire
from cxwire.wiring.hosting import image_store
from cxwire.wiring.iam import SERVICE_AGENT_ROLE, Condition, CustomRole, Grant, Resource
from cxwire.wiring.model import Wiring
from cxwire.wiring.owned import Build
from cxwire.wiring.resource_types import RESOURCE_TYPES
from cxwire.wiring.tasks import OWN_ROLES, Task
from cxwire.wiring.values import Member


@dataclass(frozen=True, order=True)
class Requirement:
    project: str
    task: Task
    account: str = ""
    """The email of an account that the stack does not make, if the task concerns only that."""


_VERIFY = {
    "logging.logMetrics": "list",
    "monitoring.alertPolicies": "list",
    "monitoring.notificationChannels": "list",
    "agentregistry.agents": "get list",
    "agentregistry.services": "get",
    "aiplatform.reasoningEngines": "get list getIamPolicy",
    "artifactregistry.repositories": "get getIamPolicy",
    "ces.agents": "get list",
    "ces.appVersions": "get list",
    "ces.apps": "get list",
    "ces.deployments": "get list",
    "ces.examples": "list",
    "ces.guardrails": "list",
    "ces.securitySettings": "get",
    "ces.tools": "get list",
    "ces.toolsets": "get list",
    "iam.denypolicies": "list",
    "iam.roles": "get",
    "iam.serviceAccounts": "get getIamPolicy",
    "resourcemanager.projects": "get getIamPolicy",
    "run.services": "get list getIamPolicy",
    "secretmanager.secrets": "get getIamPolicy",
    "secretmanager.versions": "get list",
    "serviceusage.services": "get list",
}


def to_preview(stack: Wirable) -> list[Requirement]:
    """What a preview that does not refresh needs. None of these roles reads a secret or a conversation."""
    return sorted({Requirement(*each) for each in _reads(wire(stack))})


def keys_in_state(stack: Wiring) -> list[str]:
    """The secrets whose values a preview decrypts."""
    return [name for name, secret in stack.secrets.items() if secret.source == "pulumi"]


def to_deploy(stack: Wirable) -> list[Requirement]:
    wiring = wire(stack)
    whole = (Requirement(*each) for each in (*_reads(wiring), *_writes(wiring)))
    return sorted({*whole, *_on_accounts(wiring)})


def verifier_role(project: str) -> CustomRole:
    """What `cxwire verify` reads. Google's viewer roles would also read conversations and call engines."""
    permissions = tasks.permissions(_VERIFY)
    return CustomRole(project=project, id="cxwireVerify", title="Verifier (cxwire)", permissions=permissions)


def owned_by_others(stack: Wirable) -> set[str]:
    """The projects in which the stack changes nothing and has manual grants."""
    wiring = wire(stack)
    manual = {grant.resource.project for grant in wiring.grants if grant.manual}
    return manual - {project for project, _ in _writes(wiring)} - {n.project for n in _on_accounts(wiring)}


def _reads(wiring: Wiring) -> Iterator[tuple[str, Task]]:
    yield from ((project, tasks.READ_NUMBER) for project in wiring.numbered_projects)
    yield from ((account.project, tasks.READ_ACCOUNTS) for account in wiring.accounts)


def _writes(wiring: Wiring) -> Iterator[tuple[str, Task]]:
    for api in wiring.apis:
        # Google's provider reads the project before it lists its APIs.
        yield from ((api.project, tasks.ENABLE), (api.project, tasks.READ_NUMBER))
    for owned in wiring.owned:
        yield from owned.tasks()
    yield from ((role.project, tasks.OWN_ROLES) for role in wiring.custom_roles)
    granted_on = (g.resource for g in wiring.grants if not g.manual)
    yield from ((on.project, on.type.granting) for on in granted_on if on.kind != "account")
    yield from ((project, tasks.READ_USES) for project in wiring.service_agents)
    yield from (
        (app.project, each) for app in wiring.studio.values() if app.released for each in tasks.RELEASE
    )
    yield from ((app.project, tasks.EVALUATE) for app in wiring.studio.values() if app.evaluations)
    for tool in (tool for tool in wiring.all_tools if tool.managed):
        yield tool.project, tasks.OWN_PARTS[tool.collection]
        if tool.agents:
            yield tool.project, tasks.ATTACH
    stores = {store.project for hosted in wiring.hosted if (store := image_store(hosted.image))}
    yield from ((project.id, tasks.PULL) for project in wiring.projects if project.id in stores)


def _on_accounts(wiring: Wiring) -> Iterator[Requirement]:
    """Each of these tasks gives all that the account can do, so it is asked for as narrowly as can be."""
    made = {account.email for account in wiring.accounts}
    attached = (on for tool in wiring.all_tools if tool.managed and tool.auth for on in tool.auth.acts_as)
    granted_on = (g.resource for g in wiring.grants if g.resource.kind == "account" and not g.manual)
    for on, task in (
        *((on, tasks.ACT_AS) for on in attached),
        *((on, on.type.granting) for on in granted_on),
    ):
        yield Requirement(on.project, task, "" if on.id in made else on.id)


DEPLOYER_PREFIX = "cxwire-deploy-"
_GRANTING = RESOURCE_TYPES["project"].granting
_IAM_ADMIN = _GRANTING.role
_LIMIT = "api.getAttribute('iam.googleapis.com/modifiedGrantsByRole', []).hasOnly("
_ROLES_IN_A_LIMIT = 10
# These read conversations or recordings, export logs, or take over any account. A custom role stands in.
_TOO_WIDE = (
    "roles/ces.",
    "roles/aiplatform.",
    "roles/storage.",
    "roles/iam.serviceAccountAdmin",
    "roles/logging.config",
    "roles/monitoring.",
)
# Whoever holds one of these can change a project's policy or its roles, or take any account's key.
WAYS_TO_OWNER = re.compile(
    r"roles/(owner|editor|admin|writer|resourcemanager\.(folder|organization|projectIam)Admin"
    r"|iam\.(admin|editor|roleAdmin|securityAdmin|serviceAccount(Admin|KeyAdmin|TokenCreator|User))"
    r"|(appengineflex\.s|firebase\.managementS|gkehub\.crossProjectS|krmapihosting\.anthosApiEndpointS"
    r"|privilegedaccessmanager\.(s|projectS))erviceAgent)"
)
_SOURCES = Condition(
    title="cxwire: uploaded source",
    expression='resource.name.startsWith("projects/_/buckets/cxwire-source-")',
)


def is_deployer(member: str) -> bool:
    return member.startswith(f"serviceAccount:{DEPLOYER_PREFIX}")


def grantable(stack: Wiring) -> dict[str, set[str]]:
    """By project, the roles that the deployer grants on the project itself.

    The bootstrap grants the service agent's own role, or the deployer could take it and all of CES with it.
    """
    found: dict[str, set[str]] = {}
    for grant in _on_projects(stack):
        found.setdefault(grant.resource.project, set()).update({grant.role} - {SERVICE_AGENT_ROLE})
    return found


def deployer_grants(stack: Wiring, member: Member, role_id: str) -> Iterator[Grant]:
    needs = list(_needs(stack))
    for need in (each for each in needs if not _is_custom(each)):
        on = Resource("account" if need.account else "project", need.project, need.account)
        yield Grant(resource=on, role=need.task.role, member=member)
    for project in sorted({need.project for need in needs if _is_custom(need)}):
        wanted = {p for n in needs if n.project == project and _is_custom(n) for p in n.task.permissions}
        role = CustomRole(
            project=project,
            id=role_id,
            title="Deployer (cxwire)",
            permissions=tuple(sorted(wanted)),
        )
        yield Grant(resource=Resource("project", project), role=role.name, custom_role=role, member=member)
    for build in stack.owned_of(Build):  # whoever starts a build may be asked to read its source
        on = Resource("project", build.project)
        yield Grant(resource=on, role="roles/storage.objectViewer", member=member, condition=_SOURCES)
    for project, roles in grantable(stack).items():
        # With nothing to grant it still writes the policy back, so the limit names a role that it has.
        yield from limited_admin(project, member, roles or {"roles/browser"})


def limited_admin(project: str, member: Member, roles: Collection[str]) -> Iterator[Grant]:
    """The right to grant and revoke only these roles."""
    ordered = sorted(roles)
    for start in range(0, len(ordered), _ROLES_IN_A_LIMIT):
        expression = f"{_LIMIT}{ordered[start : start + _ROLES_IN_A_LIMIT]})"
        condition = Condition(title="cxwire: only the stack's roles", expression=expression)
        yield Grant(
            resource=Resource("project", project), role=_IAM_ADMIN, member=member, condition=condition
        )


def limits_of(policy: Iterable[Grant], member: str) -> set[str] | None:
    """The roles that a project's live policy lets `member` grant. None if there is no limit."""
    roles: set[str] = set()
    for grant in (each for each in policy if (each.role, each.member.folded) == (_IAM_ADMIN, member)):
        if grant.condition is None:
            return None
        roles.update(re.findall(r"'([^']+)'", grant.condition.expression.partition(_LIMIT)[2]))
    return roles


def needs_in_words(stack: Wiring) -> set[tuple[str, str]]:
    """Each thing that the bootstrap must provide for the stack, with its project."""

    def words(need: Requirement) -> str:
        if _is_custom(need):
            return f"the right to {need.task.purpose}"
        return f"{need.task.role} on {need.account}" if need.account else need.task.role

    return {
        *((need.project, words(need)) for need in _needs(stack)),
        *((on, f"the right to grant {role}") for on, roles in grantable(stack).items() for role in roles),
        *((role.project, f"the custom role {role.id}") for role in stack.custom_roles),
    }


def refuse_ways_to_owner(stacks: Iterable[Wiring]) -> None:
    if problems := [
        Problem(
            stack.locate(*grant.because[0].path),
            f"A deployer that may grant {grant.role} could take over {grant.resource.project}.",
            "Take the role out of the stack. If the agent needs it, have the project's owner grant it.",
        )
        for stack in stacks
        for grant in _on_projects(stack)
        if WAYS_TO_OWNER.fullmatch(grant.role)
        or (grant.role == SERVICE_AGENT_ROLE and grant.member not in stack.service_agents.values())
    ]:
        raise FileError(problems)


def _on_projects(stack: Wiring) -> Iterator[Grant]:
    return (grant for grant in stack.grants if grant.resource.kind == "project" and not grant.manual)


def _needs(stack: Wiring) -> Iterator[Requirement]:
    """The bootstrap makes the custom roles: whoever can edit a role that they hold can have any right."""
    return (need for need in to_deploy(stack) if need.task not in (OWN_ROLES, _GRANTING))


def _is_custom(need: Requirement) -> bool:
    return need.task.role.startswith(_TOO_WIDE) and not need.account
