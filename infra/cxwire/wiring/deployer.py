"""What an identity must hold to preview, deploy and verify a stack, from what the stack contains."""

from collections.abc import Iterator
from dataclasses import dataclass

from cxwire.wiring import tasks
from cxwire.wiring.derive import Wirable, wire
from cxwire.wiring.hosting import image_store
from cxwire.wiring.iam import CustomRole
from cxwire.wiring.model import Wiring
from cxwire.wiring.tasks import Task

__all__ = [
    "Requirement",
    "Task",
    "keys_in_state",
    "owned_by_others",
    "to_deploy",
    "to_preview",
    "verifier_role",
]


@dataclass(frozen=True, order=True)
class Requirement:
    project: str
    task: Task
    account: str = ""
    """The email of an account that the stack does not make, if the task concerns only that."""


_VERIFY = {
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
        (app.project, each) for app in wiring.studio.values() if app.deployment for each in tasks.RELEASE
    )
    for tool in (tool for tool in wiring.all_tools if tool.managed):
        yield tool.project, tasks.OWN_TOOLS if tool.collection == "tools" else tasks.OWN_TOOLSETS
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
