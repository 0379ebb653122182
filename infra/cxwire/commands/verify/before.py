"""Whether the current credentials can deploy a stack."""

from collections.abc import Iterator
from itertools import groupby

from cxwire.cloud.roles import role_matches
from cxwire.commands.verify.result import Verification, gathered
from cxwire.estate import UnreadableError, ask
from cxwire.estate.access import Access
from cxwire.estate.links.chain import fault, unknown
from cxwire.estate.policies import grants_on
from cxwire.output import Finding
from cxwire.wiring import Resource
from cxwire.wiring.deployer import Requirement, grantable, is_deployer, limits_of, to_deploy
from cxwire.wiring.gcloud import grant_on_project
from cxwire.wiring.iam import SERVICE_AGENT_ROLE
from cxwire.wiring.tasks import ACT_AS, OWN_ROLES
from cxwire.wiring.unknowns import references

# A role that an owner granted by hand would undo the limits that the bootstrap sets.
_BOOTSTRAP = "Have an administrator run `pulumi up --refresh` in bootstrap/, with this commit's stacks."


def verify_before(access: Access, member: str | None) -> Verification:
    """`member` is who the credentials are, if that is known."""
    found: list[Finding] = []
    for project, needed in groupby(to_deploy(access.wiring), key=lambda requirement: requirement.project):
        try:
            found += _lacking(access, project, list(needed), member)
            if member and is_deployer(member):
                found += _beyond_limits(access, project, member)
        except UnreadableError as error:
            found.append(unknown(access, error))
    return Verification(stack=access.wiring.stack, findings=gathered((each, ()) for each in found))


def _lacking(access: Access, project: str, needs: list[Requirement], member: str | None) -> Iterator[Finding]:
    tasks = sorted({each.task for each in needs})
    needed = {permission for task in tasks for permission in task.permissions}
    missing = needed.difference(access.estate[ask.permissions(Resource("project", project), needed)])
    missing -= _held_on_each_resource(access, project, missing)
    if missing & {*ACT_AS.permissions} and all(_may_attach(access, n) for n in needs if n.task == ACT_AS):
        missing -= {*ACT_AS.permissions}
    if (
        missing & {*OWN_ROLES.permissions}
        and "iam.roles.get" not in missing
        and _roles_are_right(access, project)
    ):
        missing -= {*OWN_ROLES.permissions}
    for role, alike in groupby((t for t in tasks if missing & set(t.permissions)), key=lambda t: t.role):
        blocked = list(alike)
        permissions = sorted(missing & {permission for task in blocked for permission in task.permissions})
        yield fault(
            rule="permission",
            subject=f"{role} on {project}",
            cause=f"You lack {', '.join(permissions)}, needed to {' and '.join(t.purpose for t in blocked)}.",
            fix=_fix(project, role, member),
        )


def _fix(project: str, role: str, member: str | None) -> str:
    command = grant_on_project(project, role, member)
    if not member:
        return f"Signed in to gcloud as yourself, run `{command}`."
    return _BOOTSTRAP if is_deployer(member) else f"Have its owner run `{command}`."


def _beyond_limits(access: Access, project: str, member: str) -> Iterator[Finding]:
    """Google says that a limited administrator may set the policy, whichever roles the limit lists."""
    wanted, has_agent = grantable(access.wiring).get(project), project in access.wiring.service_agents
    if wanted is None:
        return
    policy = grants_on(access.estate, Resource("project", project))
    if not (allowed := limits_of(policy, member)):
        return
    if has_agent and all(each.role != SERVICE_AGENT_ROLE for each in policy):
        wanted.add(SERVICE_AGENT_ROLE)
    for role in sorted(wanted - allowed):
        cause = "The stack grants this role, and its deployer may not."
        yield fault(rule="permission", subject=f"{role} on {project}", cause=cause, fix=_BOOTSTRAP)


def _roles_are_right(access: Access, project: str) -> bool:
    live = {
        role: access.estate.found(ask.role(role.name))
        for role in access.wiring.custom_roles
        if role.project == project
    }
    return all(found and role_matches(dict(found), role.permissions) for role, found in live.items())


def _may_attach(access: Access, need: Requirement) -> bool:
    account = Resource("account", need.project, need.account)
    return bool(need.account and access.estate.found(ask.permissions(account, ACT_AS.permissions)))


def _held_on_each_resource(access: Access, project: str, missing: set[str]) -> set[str]:
    """To grant on an existing service, engine, secret or account, it is enough to administer that one."""
    asked, lacking = set(), set()
    for resource in {
        g.resource for g in access.wiring.grants if g.resource.project == project and not g.manual
    }:
        read = ask.policy(resource).permission
        if resource.kind != "project" and (wanted := missing & {read, read.replace(".get", ".set")}):
            held = None if references(resource.id) else access.estate.found(ask.permissions(resource, wanted))
            asked |= wanted
            lacking |= wanted.difference(held or ())
    return asked - lacking
