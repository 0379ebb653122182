"""Whether the current credentials can deploy a stack."""

from collections.abc import Iterator
from itertools import groupby

from cxwire.estate import UnreadableError, ask
from cxwire.estate.catalog import permission_for
from cxwire.verify.findings import Finding, Report, gathered
from cxwire.verify.inspection import Inspection
from cxwire.wiring import Resource
from cxwire.wiring.deployer import Task, to_deploy
from cxwire.wiring.gcloud import grant_on_project
from cxwire.wiring.unknowns import references


def verify_before(at: Inspection, member: str | None) -> Report:
    """`member` is who the credentials are, if that is known."""
    found: list[Finding] = []
    for project, needed in groupby(to_deploy(at.wiring), key=lambda requirement: requirement.project):
        try:
            found += _lacking(at, project, [each.task for each in needed], member)
        except UnreadableError as error:
            found.append(at.unknown(error))
    return Report(stack=at.wiring.stack, findings=gathered((each, ()) for each in found))


def _lacking(at: Inspection, project: str, tasks: list[Task], member: str | None) -> Iterator[Finding]:
    needed = {permission for task in tasks for permission in task.permissions}
    missing = needed.difference(at.estate[ask.permissions(Resource("project", project), needed)])
    missing -= _held_on_each_resource(at, project, missing)
    for role, alike in groupby((t for t in tasks if missing & set(t.permissions)), key=lambda t: t.role):
        blocked = list(alike)
        permissions = sorted(missing & {permission for task in blocked for permission in task.permissions})
        command = grant_on_project(project, role, member)
        yield Finding(
            link="permission",
            subject=f"{role} on {project}",
            cause=f"You lack {', '.join(permissions)}, needed to {' and '.join(t.purpose for t in blocked)}.",
            fix=f"Have its owner run `{command}`."
            if member
            else f"Signed in to gcloud as yourself, run `{command}`.",
        )


def _held_on_each_resource(at: Inspection, project: str, missing: set[str]) -> set[str]:
    """To grant on an existing service, engine, secret or account, it is enough to administer that one."""
    asked, lacking = set(), set()
    for resource in {g.resource for g in at.wiring.grants if g.resource.project == project and not g.manual}:
        read = permission_for(ask.policy(resource))
        if resource.kind != "project" and (wanted := missing & {read, read.replace(".get", ".set")}):
            held = None if references(resource.id) else at.estate.found(ask.permissions(resource, wanted))
            asked |= wanted
            lacking |= wanted.difference(held or ())
    return asked - lacking
