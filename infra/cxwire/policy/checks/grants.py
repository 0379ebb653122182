"""Checks on one grant, and on a stack's grants as a whole."""

import re
from collections import Counter
from collections.abc import Iterator

from cxwire.policy.bindings import Binding
from cxwire.policy.inventory import Docket, Inventory
from cxwire.policy.names import is_hierarchy
from cxwire.policy.unknown import UNKNOWN, Undecided, known
from cxwire.wiring import Grant
from cxwire.wiring.iam import (
    CES_CLIENT,
    QUOTA_CONSUMER,
    RUN_INVOKER,
    SECRET_ACCESSOR,
    SERVICE_AGENT_ROLE,
    TOKEN_CREATOR,
    VERTEX_USER,
)

BASIC_ROLES = {f"roles/{name}" for name in ("owner", "editor", "viewer", "admin", "writer", "reader")}
CONNECTION_ROLES = {
    "roles/agentregistry.viewer",
    RUN_INVOKER,
    CES_CLIENT,
    VERTEX_USER,
    QUOTA_CONSUMER,
    SECRET_ACCESSOR,
    TOKEN_CREATOR,
}
_FOR_ONE_RESOURCE = {
    RUN_INVOKER: "call every Cloud Run service",
    "roles/run.servicesInvoker": "call every Cloud Run service",
    SECRET_ACCESSOR: "read every secret",
    TOKEN_CREATOR: "act as every service account",
    "roles/iam.serviceAccountOpenIdTokenCreator": "act as every service account",
}
_SERVICE_AGENT = re.compile(r"serviceAccount:service-[^@]+@gcp-sa-ces\.iam\.gserviceaccount\.com")
_EVERYONE = re.compile(
    r"all(Authenticated)?Users|principalSet://goog/public:all|principalSet://.*/\*/?"
    # Anyone can sign up for an address at these.
    r"|domain:((gmail|googlemail|icloud|me|aol|msn|qq|163|naver|zoho|fastmail|mail|(.+\.)?gserviceaccount)\.com"
    r"|(outlook|hotmail|live|yahoo|gmx|yandex|proton|protonmail)(\.com?)?\.\w+|web\.de|mail\.ru)\.?"
)


def public_member(binding: Binding, docket: Docket) -> str | None:
    if not _EVERYONE.fullmatch(member := known(binding.member, "member")):
        return None
    return f"{member} lets {'every identity of its pool' if '*' in member else 'anyone'} in."


def basic_role(binding: Binding, docket: Docket) -> str | None:
    return f"{binding.role} is a basic role." if known(binding.role, "role") in BASIC_ROLES else None


def role_not_allowed(binding: Binding, docket: Docket) -> str | None:
    role, own = known(binding.role, "role"), docket.own
    if role in BASIC_ROLES or role in own.declared.allowed_roles:  # a basic role has a rule of its own
        return None
    if _is_runtime_role(own.grants.get(binding.subject)):
        allowed = role == VERTEX_USER
    elif role == SERVICE_AGENT_ROLE:
        allowed = bool(_SERVICE_AGENT.fullmatch(known(binding.member, "member")))
    elif binding.subject in own.grants:  # cxwire derived it, as it does those of a build
        allowed = True
    else:
        allowed = role in CONNECTION_ROLES or any(role == each.name for each in own.wiring.custom_roles)
    return None if allowed else f"{role} is not in `allowed_roles`."


def project_wide_role(binding: Binding, docket: Docket) -> str | None:
    if is_hierarchy(binding.resource) and (power := _FOR_ONE_RESOURCE.get(known(binding.role, "role"))):
        return f"The member can {power} there."
    return None


def unlisted_project(binding: Binding, docket: Docket) -> str | None:
    project, own = binding.project, docket.own
    if project is None:
        return "A grant on a folder or an organization reaches every project in it."
    if not project:
        return "It names no project, so it lands in the default project of whoever deploys."
    if UNKNOWN in project and UNKNOWN not in binding.resource:
        raise Undecided("Its name does not say which project it is in.")
    if known(project, "project") in own.projects:
        known(binding.resource, "resource, which may name another project,")
        return None
    if project.isdigit() and own.projects - {*own.ids.values()}:
        raise Undecided(f"{project} may be a listed project whose `number` is not stated.")
    return f"{project} is not in `projects`."


def stray_grant(binding: Binding, docket: Docket) -> str | None:
    return _unasked(binding, docket) if _SERVICE_AGENT.fullmatch(known(binding.member, "member")) else None


def unexplained_grant(binding: Binding, docket: Docket) -> str | None:
    """What another rule refuses already is left to it, so that one waiver is enough."""
    role, member = known(binding.role, "role"), binding.member
    calls = role in CONNECTION_ROLES or role in _FOR_ONE_RESOURCE or "/roles/cxwire" in role
    if not calls or _SERVICE_AGENT.fullmatch(member) or _EVERYONE.fullmatch(member):
        return None
    return None if project_wide_role(binding, docket) else _unasked(binding, docket)


def _unasked(binding: Binding, docket: Docket) -> str | None:
    if docket.own.asked_for.has(binding.subject, "It may be a connection's grant; a part is not known yet."):
        return None
    return "No connection in the stack needs it."


def wide_role(binding: Binding, docket: Docket) -> str | None:
    grant = docket.own.grants.get(binding.subject)
    if not grant or grant.condition or _is_runtime_role(grant):
        return None
    reach = {VERTEX_USER: "change and delete every engine", CES_CLIENT: "call every app"}.get(binding.role)
    return reach and f"{grant.because[0]}, but can {reach} in {binding.project}."


def missing_grants(own: Inventory) -> Iterator[tuple[str, str | Undecided]]:
    for subject, grant in own.grants.items():
        try:
            if not grant.manual and not own.held.has(subject, "A grant that is not known yet may be it."):
                yield subject, f"{grant.because[0]}, but the program does not grant this."
        except Undecided as undecided:
            yield subject, undecided


def repeated_grants(own: Inventory) -> Iterator[tuple[str, str | Undecided]]:
    for subject, count in Counter(binding.subject for binding in own.bindings).items():
        if count > 1:
            what = f"{count} resources make this grant."
            yield subject, Undecided(f"{count} grants may turn out the same.") if UNKNOWN in subject else what


def _is_runtime_role(grant: Grant | None) -> bool:
    """Whether it comes from a hosted service's `deploy.roles`."""
    return grant is not None and any(reason.path[-1:] == ("roles",) for reason in grant.because)
