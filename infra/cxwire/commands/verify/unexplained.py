"""Access that the stack does not explain, in the policies of what it touches."""

from collections.abc import Collection, Iterator, Mapping

from cxwire.commands.verify.findings import Finding, run
from cxwire.commands.verify.inspection import Inspection
from cxwire.estate import UnreadableError, ask
from cxwire.estate.needs import User
from cxwire.estate.policies import grants_on, key_of
from cxwire.wiring import Grant, Resource
from cxwire.wiring.gcloud import enable_invoker_check, gcloud_command
from cxwire.wiring.iam import GrantKey
from cxwire.wiring.unknowns import references


def unexplained(
    at: Inspection, explained: Collection[GrantKey], used: Mapping[Grant, list[User]]
) -> Iterator[Finding]:
    """`used` has the other grants that a tool of the stack's apps relies on."""
    wiring = at.wiring
    ours = {*wiring.service_agents.values(), *(account.member for account in wiring.accounts)}
    declared: dict[Resource, set[GrantKey]] = {
        each.resource: set() for each in wiring.targets.values() if each.resource
    }
    declared |= {account.resource: set() for account in wiring.accounts}
    for grant in wiring.grants:
        declared.setdefault(grant.resource, set()).add(key_of(grant))
    for resource in sorted({*declared, *(Resource("project", each.project) for each in declared)}):
        if references(resource.id):  # an engine that is not deployed yet
            continue
        try:
            live = grants_on(at.estate, resource)
            # A grant of the stack's that has only had its condition changed is reported as that link.
            altered = {key[:3] for key in declared.get(resource, set()) - set(map(key_of, live))}
            for grant in live:
                extra = (
                    grant.member.folded in ours
                    and key_of(grant) not in explained
                    and key_of(grant)[:3] not in altered
                )
                if extra or grant.member.is_public:
                    yield _extra(at, grant, used.get(grant, []))
            yield from _unchecked(at, resource)
        except UnreadableError as error:
            if not error.refusal.api_disabled:  # which is reported as that link
                yield at.unknown(error)


def _unchecked(at: Inspection, resource: Resource) -> Iterator[Finding]:
    if resource.kind == "run_service" and (at.estate[ask.service(resource)] or {}).get("invokerIamDisabled"):
        yield Finding(
            status="unexplained",
            link="public",
            subject=resource.name,
            cause="Its invoker check is off, so anyone can call it.",
            fix=run(enable_invoker_check(resource)),
            tolerated=resource.project not in at.own_projects,
        )


def _extra(at: Inspection, grant: Grant, users: list[User]) -> Finding:
    public, fix = grant.member.is_public, run(gcloud_command(grant, "remove"))
    condition = f" if {grant.condition.expression}" if grant.condition else ""
    cause = f"{grant.member} holds it{condition}, and no stack here grants that."
    if users:
        cause += f" The tool {users[0].use.label} uses it."
        fix = run(at.adopt(users[0].version.app_name, users[0].use))
    elif not public:
        fix += " If it is needed, list the role under `allowed_roles`."
    allowed = bool(users) or (not public and grant.role in at.wiring.allowed_roles)
    return Finding(
        status="unexplained",
        link="public" if public else "extra-grant",
        subject=f"{grant.role} on {grant.resource.name}",
        cause=cause,
        fix=fix,
        tolerated=allowed or grant.resource.project not in at.own_projects,
    )
