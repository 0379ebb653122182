"""Changes to IAM policies that cxwire makes itself, since Google's provider does not retry an early grant."""

from collections.abc import Callable

from cxwire.cloud.errors import ApiError, tolerating
from cxwire.cloud.libraries import resource_manager, secret_manager
from cxwire.cloud.retry import retrying
from cxwire.cloud.session import Json, Session
from cxwire.wiring import Grant, Resource
from cxwire.wiring.iam import SERVICE_AGENT_ROLE
from cxwire.wiring.values import Member


def await_service_agent(session: Session, project: str, member: str) -> None:
    """Waits until IAM knows a new service agent. It cannot be read, so the test is to grant it its role."""
    own = Grant(resource=Resource("project", project), role=SERVICE_AGENT_ROLE, member=Member(member))
    _add(session, own, unless=lambda binding: member in binding.get("members", ()))


def grant_patiently(session: Session, grant: Grant) -> None:
    """Make a grant whose role or member may be too new for IAM to know."""
    _add(session, grant, unless=lambda binding: _is_for(binding, grant) and _has_member(binding, grant))


def revoke(session: Session, grant: Grant, *, only_deleted: bool = False) -> None:
    """Removes a grant. Nothing is written if the grant or its resource is already gone."""

    def goes(member: str) -> bool:
        is_spared = only_deleted and not member.startswith("deleted:")
        return not is_spared and _as_it_was(member).lower() == grant.member.lower()

    def change(bindings: list[Json]) -> list[Json] | None:
        for binding in bindings:
            members = binding.get("members", [])
            others = [member for member in members if not goes(member)]
            if _is_for(binding, grant) and others != members:
                binding["members"] = others
                return [each for each in bindings if each.get("members")]
        return None

    with tolerating(404):
        retrying(lambda: _edit(session, grant.resource, change), when=lambda error: error.conflict)


def _add(session: Session, grant: Grant, unless: Callable[[Json], bool]) -> None:
    def change(bindings: list[Json]) -> list[Json] | None:
        if any(map(unless, bindings)):
            return None
        if own := next((each for each in bindings if _is_for(each, grant)), None):
            own.setdefault("members", []).append(grant.member)
            return bindings
        condition = {"condition": grant.condition.body} if grant.condition else {}
        return [*bindings, {"role": grant.role, "members": [grant.member], **condition}]

    def too_early(error: ApiError) -> bool:
        unknown = (f"{grant.member.address} does not exist", grant.role)
        return error.code == 400 and any(each in error.message for each in unknown)

    retrying(lambda: _edit(session, grant.resource, change), when=lambda e: e.conflict or too_early(e))


def _is_for(binding: Json, grant: Grant) -> bool:
    condition = (
        {key: binding["condition"].get(key) for key in ("title", "expression")}
        if "condition" in binding
        else None
    )
    return (binding["role"], condition) == (grant.role, grant.condition and grant.condition.body)


def _has_member(binding: Json, grant: Grant) -> bool:
    return grant.member.lower() in (member.lower() for member in binding.get("members", ()))


def _as_it_was(member: str) -> str:
    """Returns a member's name from before its account was deleted, when IAM renames it in every policy."""
    return member.removeprefix("deleted:").partition("?uid=")[0]


def _edit(session: Session, on: Resource, change: Callable[[list[Json]], list[Json] | None]) -> None:
    library = {"project": resource_manager, "secret": secret_manager}.get(on.kind)
    if library:
        policy = library(
            session, "get_iam_policy", {"resource": on.name, "options": {"requestedPolicyVersion": 3}}
        )
    else:
        policy = session.request(
            on.type.policy_method, f"{on.url}:getIamPolicy?options.requestedPolicyVersion=3"
        )
    if (bindings := change(policy.get("bindings", []))) is None:
        return
    changed = {"policy": policy | {"version": 3, "bindings": bindings}}
    if library:
        library(session, "set_iam_policy", {"resource": on.name} | changed)
    else:
        session.request("POST", f"{on.url}:setIamPolicy", changed)
