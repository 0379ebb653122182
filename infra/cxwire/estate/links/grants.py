"""Whether a grant is there and, if it is not, what else admits the call."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from cxwire.cloud.roles import role_matches
from cxwire.estate import ask
from cxwire.estate.access import Access
from cxwire.estate.links import fixes
from cxwire.estate.links.chain import Chain, fault
from cxwire.estate.policies import COLLECTIVE, Permitted, access_to, key_of, permission_behind
from cxwire.output import Finding
from cxwire.wiring import CustomRole, Grant
from cxwire.wiring.gcloud import gcloud_command
from cxwire.wiring.iam import SERVICE_AGENT_ROLE
from cxwire.wiring.values import Member


def grant_links(access: Access, grant: Grant, names: Collection[str] = (), *, spare: bool = False) -> Chain:
    """`names` are what a condition may see. A `spare` grant is not missed if another does its work."""
    fix = f"Have its owner run `{gcloud_command(grant)}`." if grant.manual else fixes.redeploy(access.wiring)
    yield partial(admitted if spare else granted, access, grant, names, fix)
    if grant.custom_role:
        yield partial(_custom_role, access, grant.custom_role)


def granted(access: Access, grant: Grant, names: Collection[str], fix: str) -> Finding | None:
    """None if the grant is there. It is only `drifted` if another grant admits the call."""
    here, member = access.policy(grant.resource), grant.member.folded
    if key_of(grant) in here:
        return None
    finding = fault(
        rule="service-agent" if grant.role == SERVICE_AGENT_ROLE else "grant",
        subject=f"{grant.role} on {grant.resource.name}",
        fix=fix,
    )
    permitted = Permitted({}, {})
    if permission := permission_behind(grant):
        permitted = access_to(access.estate, grant.resource, permission, names, partial(_may_be, member))
    ours = {each: admits for each, admits in permitted.grants.items() if _is(member, each.member)}
    if wider := next((each for each in ours if ours[each]), None):
        cause = f"{grant.member} lacks this grant, but is admitted by another: {wider}."
        return replace(finding, severity="drifted", cause=cause, tolerated=grant.manual)
    if unclear := next((each for each in ours if ours[each] is None), None):
        cause = f"{grant.member} lacks this grant. cxwire cannot evaluate another: {unclear}."
        return replace(finding, severity="unknown", cause=cause, tolerated=grant.manual)

    # A declared grant is for another app, and excludes this call by design.
    if excluded := next((each for each in ours if not access.row(each).declared_by), None):
        cause = f"A condition excludes the call: {excluded}."
    elif any(
        e.role == grant.role and e.member.lower().startswith(f"deleted:{member}?".lower())
        for e in here.values()
    ):
        cause = f"It is held by a deleted {grant.member}. A new one of that name inherits nothing."
    else:
        cause = f"{grant.member} does not hold it."
    groups = sorted({each.member for each in permitted.grants if each not in ours})
    if unseen := [*groups, *permitted.unread]:
        cause += f" It may still inherit access from {', '.join(unseen)}; cxwire could not look there."
    return replace(finding, cause=cause)


def admitted(access: Access, grant: Grant, names: Collection[str], fix: str) -> Finding | None:
    """None if any grant admits the call."""
    finding = granted(access, grant, names, fix)
    return None if finding is None or finding.severity == "drifted" else finding


def _is(member: Member, other: Member) -> bool:
    return other.folded == member or other.is_public


def _may_be(member: Member, other: Member) -> bool:
    return _is(member, other) or other.startswith(COLLECTIVE)


def _custom_role(access: Access, role: CustomRole) -> Finding | None:
    found = access.estate[ask.role(role.name)] or {}
    if role_matches(dict(found), role.permissions):
        return None
    managed, wanted = role in access.wiring.custom_roles, ", ".join(role.permissions)
    fix = (
        fixes.redeploy(access.wiring)
        if managed
        else f"Have its owner restore and enable it, with only {wanted}."
    )
    finding = partial(fault, rule="custom-role", subject=role.name, fix=fix)
    if role_matches(dict(found), {*role.permissions, *found.get("includedPermissions", ())}):
        return finding(severity="drifted", cause=f"It holds more than {wanted}.", tolerated=not managed)
    return finding(cause=f"It is deleted or disabled, or lacks {wanted}, so its grants give nothing.")
