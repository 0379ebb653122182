"""Whether a grant is there and, if it is not, what else may admit the call."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from cxwire.cloud.roles import role_matches
from cxwire.estate.conditions import admits
from cxwire.verify.findings import Finding
from cxwire.verify.inspection import Chain, Inspection
from cxwire.verify.live import UnreadableError
from cxwire.wiring import Condition, CustomRole, Grant, Resource
from cxwire.wiring.gcloud import gcloud_command
from cxwire.wiring.iam import SECRET_ACCESSOR, SERVICE_AGENT_ROLE

PUBLIC = ("allUsers", "allAuthenticatedUsers")
_COLLECTIVE = ("group:", "domain:", "principalSet:")
# Predefined roles that also admit the call, by the role or the custom role's permission that the stack uses.
_WIDER = {
    "roles/run.invoker": "owner editor run.admin run.developer run.servicesInvoker ces.serviceAgent",
    "roles/ces.client": "owner editor ces.admin ces.serviceAgent",
    "roles/aiplatform.user": "owner editor aiplatform.admin aiplatform.viewer",
    "aiplatform.reasoningEngines.query": "owner editor aiplatform.admin aiplatform.user aiplatform.viewer",
    "roles/agentregistry.viewer": "owner editor viewer agentregistry.admin agentregistry.editor",
    "discoveryengine.assistants.assist": "owner discoveryengine.admin discoveryengine.editor "
    "discoveryengine.user discoveryengine.agentspaceUser",
    "roles/serviceusage.serviceUsageConsumer": "owner editor serviceusage.serviceUsageAdmin",
    SECRET_ACCESSOR: "owner secretmanager.admin",
}


def live_grants(at: Inspection, resource: Resource) -> list[Grant]:
    return [
        Grant(
            resource=resource,
            role=binding["role"],
            member=member,
            condition=Condition(title=condition.get("title", ""), expression=condition["expression"])
            if (condition := binding.get("condition"))
            else None,
        )
        for binding in at.live.bindings(resource) or ()
        for member in binding.get("members", ())
    ]


def grant_links(at: Inspection, grant: Grant, names: Collection[str] = ()) -> Chain:
    """`names` are what a condition may see as `resource.name`, where that is known."""
    yield partial(_granted, at, grant, names)
    if grant.custom_role:
        yield partial(_custom_role, at, grant.custom_role)


def _granted(at: Inspection, grant: Grant, names: Collection[str]) -> Finding | None:
    here = live_grants(at, grant.resource)
    if any(each.key == grant.key for each in here):
        return None
    finding = Finding(
        link="service-agent" if grant.role == SERVICE_AGENT_ROLE else "grant",
        subject=f"{grant.role} on {grant.resource.name}",
        cause="",
        fix=f"Have its owner run `{gcloud_command(grant)}`." if grant.manual else at.redeploy,
    )
    nearby = _nearby(at, grant, here)
    ours = [each for each in nearby if each.member == grant.member or each.member in PUBLIC]
    verdicts = {each: admits(each.condition.expression, names) if each.condition else True for each in ours}
    if wider := next((each for each in ours if verdicts[each]), None):
        cause = f"{grant.member} lacks this grant, but is admitted by another: {_described(wider)}."
        return replace(finding, status="drifted", cause=cause, tolerated=grant.manual)
    if unclear := next((each for each in ours if verdicts[each] is None), None):
        cause = f"{grant.member} lacks this grant. cxwire cannot evaluate another: {_described(unclear)}."
        return replace(finding, status="unknown", cause=cause, tolerated=grant.manual)

    # The stack's own grants for other apps exclude this call by design.
    intended = {each.key for each in at.wiring.grants}
    if excluded := next((each for each in ours if each.key not in intended), None):
        cause = f"A condition excludes the call: {_described(excluded)}."
    elif any(e.role == grant.role and e.member.startswith(f"deleted:{grant.member}?") for e in here):
        cause = f"It is held by a deleted {grant.member}. A new one of that name inherits nothing."
    else:
        cause = f"{grant.member} does not hold it."
    return replace(finding, cause=" ".join([cause, *_maybe_inherited(at, grant, nearby)]))


def _nearby(at: Inspection, grant: Grant, here: list[Grant]) -> list[Grant]:
    """Anyone's grants of this role or a wider one, on the resource or its project."""
    wider = _WIDER.get(grant.custom_role.permissions[0] if grant.custom_role else grant.role, "")
    roles = {grant.role, *(f"roles/{role}" for role in wider.split())}
    above = []
    if grant.resource.kind != "project":
        with contextlib.suppress(UnreadableError):  # the search for unexplained access reports it
            above = live_grants(at, Resource("project", grant.resource.project))
    return [each for each in (*here, *above) if each.role in roles]


def _maybe_inherited(at: Inspection, grant: Grant, nearby: list[Grant]) -> Iterator[str]:
    sources = sorted({each.member for each in nearby if each.member.startswith(_COLLECTIVE)} - {grant.member})
    try:
        project = at.live.project(grant.resource.project)
        sources += [f"{project.parent} or above"] if project and project.parent else []
    except UnreadableError:
        sources.append("the project or above")
    if sources:
        yield f"It may still inherit access from {', '.join(sources)}; cxwire does not look there."


def _described(grant: Grant) -> str:
    condition = f" if {grant.condition.expression}" if grant.condition else ""
    return f"{grant.role} for {grant.member} on {grant.resource.name}{condition}"


def _custom_role(at: Inspection, role: CustomRole) -> Finding | None:
    found = at.live.role(role.name) or {}
    if role_matches(found, role.permissions):
        return None
    managed, wanted = role in at.wiring.custom_roles, ", ".join(role.permissions)
    fix = at.redeploy if managed else f"Have its owner restore and enable it, with only {wanted}."
    finding = partial(Finding, link="custom-role", subject=role.name, fix=fix)
    if role_matches(found, {*role.permissions, *found.get("includedPermissions", ())}):
        return finding(status="drifted", cause=f"It holds more than {wanted}.", tolerated=not managed)
    return finding(cause=f"It is deleted or disabled, or lacks {wanted}, so its grants give nothing.")
