"""What the bootstrap reads besides the stack files: the live projects, and the history of secrets."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cxwire.bootstrap.environments import ENCRYPTED, settings_file
from cxwire.bootstrap.settings import CiSettings
from cxwire.cloud.errors import ApiError
from cxwire.cloud.lookup import project_number
from cxwire.cloud.session import Session
from cxwire.errors import InputError
from cxwire.estate import Estate, ask, read
from cxwire.estate.policies import account_named, grants_on
from cxwire.wiring import Grant, Resource, Wiring
from cxwire.wiring.deployer import (
    WAYS_TO_OWNER,
    grantable,
    limited_admin,
    limits_of,
    owned_by_others,
    to_deploy,
)
from cxwire.wiring.iam import (
    CES_CLIENT,
    QUOTA_CONSUMER,
    SERVICE_AGENT_ROLE,
    VERTEX_USER,
    service_agent_member,
)
from cxwire.wiring.model import Api
from cxwire.wiring.names import CES_API
from cxwire.wiring.resource_types import RESOURCE_TYPES
from cxwire.wiring.tasks import ACT_AS

HELD_SECRETS = "cxwire-held-secrets"  # a label of a stack's key
# What a deployer that had no limit may have granted on a project, besides cxwire's custom roles.
_DERIVED = {CES_CLIENT, VERTEX_USER, QUOTA_CONSUMER, "roles/logging.logWriter", "roles/storage.objectViewer"}


def with_live_needs(
    session: Session, settings: CiSettings, wiring: Wiring, stacks: Sequence[Wiring]
) -> Wiring:
    """Adds the CES service agents with their own role, the right to revoke what is leaving, and warnings."""
    homes = sorted({project for stack in stacks for project in stack.service_agents})
    agents = {project: service_agent_member(project_number(session, project)) for project in homes}
    own = (Grant(resource=Resource("project", p), role=SERVICE_AGENT_ROLE, member=agents[p]) for p in homes)
    listed = {on for stack in stacks for on in _projects(stack)}
    estate = read(session, [*map(ask.policy, listed), *(ask.project(on.project) for on in listed)])
    revoking = (grant for stack in stacks for grant in _revoking(estate, settings, stack))
    return replace(
        wiring,
        apis=(*wiring.apis, *(Api(project, CES_API) for project in homes)),
        service_agents=agents,
        warnings=tuple(sorted({each for stack in stacks for each in _within_reach(estate, stack)})),
        grants=tuple({grant.key: grant for grant in (*wiring.grants, *own, *revoking)}.values()),
    )


def has_held_secrets(session: Session, settings: CiSettings, stack: str, root: Path) -> bool:
    """Whether the stack ever had a secret, which stays in the history of its state and its settings."""
    try:
        key = session.find(f"https://cloudkms.googleapis.com/v1/{settings.key(stack)}") or {}
    except ApiError as error:
        if not error.api_disabled:
            raise
        key = {}
    return HELD_SECRETS in key.get("labels", {}) or _was_committed(stack, root)


def _was_committed(stack: str, root: Path) -> bool:
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return False
    if _git(root, "rev-parse", "--is-shallow-repository") == "true":
        cause = "This clone is shallow, so it does not show which stacks have held a secret."
        raise InputError(cause, "Run `git fetch --unshallow`.")
    return bool(
        _git(
            root,
            "log",
            "--all",
            "--full-history",
            "-1",
            "--format=%H",
            f"-G{ENCRYPTED}",
            "--",
            settings_file(stack),
        )
    )


def _git(root: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    if done.returncode:
        raise InputError(
            f"git: {done.stderr.strip()}", "Run the bootstrap in a whole clone of the repository."
        )
    return done.stdout.strip()


def _projects(stack: Wiring) -> list[Resource]:
    listed = {project.id for project in stack.projects} - owned_by_others(stack)
    return [Resource("project", project) for project in sorted(listed)]


def _revoking(estate: Estate, settings: CiSettings, stack: Wiring) -> Iterator[Grant]:
    """A role that the deployer could grant stays its to revoke while a machine or a caller still has it.

    Such a grant may be held for a served version, or be waiting for the next deployment.
    """
    member, callers = settings.deployer(stack.stack).member, {each.folded for each in stack.callers.values()}
    for on in _projects(stack):
        policy = grants_on(estate, on)
        bound = {
            each.role
            for each in policy
            if each.member.folded in callers
            or (
                each.member.startswith(("serviceAccount:", "principal")) and not _is_ci(settings, each.member)
            )
        }
        earlier = limits_of(policy, member)
        if earlier is None:
            custom = f"{on.name}/roles/cxwire"
            earlier = _DERIVED | {role for role in bound if role.startswith(custom)}
        yield from limited_admin(
            on.project, member, (earlier & bound) - grantable(stack).get(on.project, set())
        )


def _within_reach(estate: Estate, stack: Wiring) -> Iterator[str]:
    """Warns of each powerful account that the deployer can act as. That right covers a whole project."""
    acting = (ACT_AS, RESOURCE_TYPES["account"].granting)
    homes = {need.project for need in to_deploy(stack) if need.task in acting and not need.account}
    ids = {number: project for project, number in estate.numbers.items()}
    for entry in (each for on in _projects(stack) for each in grants_on(estate, on)):
        account = account_named(entry.member)
        where = account and ids.get(account.project, account.project)
        if where in homes and WAYS_TO_OWNER.fullmatch(entry.role):
            yield (
                f"The deployer of {stack.stack} can act as every account in {where}, so it can use {entry}. "
                "Revoke that grant, or host in a project that has no such account."
            )


def _is_ci(settings: CiSettings, member: str) -> bool:
    return member.partition("@")[2] == settings.previewer.email.partition("@")[2]
