"""The links that all others rest on: projects, APIs, accounts and secrets."""

from functools import partial

from cxwire.cloud.ces.api import last_segment
from cxwire.commands.verify.findings import Finding, run
from cxwire.commands.verify.inspection import Chain, Inspection
from cxwire.estate import ask
from cxwire.estate.policies import account_named
from cxwire.wiring import Resource, gcloud
from cxwire.wiring.model import Api


def project_links(at: Inspection, project: str, *services: str) -> Chain:
    if project in at.wiring.numbered_projects:
        yield partial(_project, at, project)
    for service in services:
        yield partial(_api, at, Api(project, service))


def _project(at: Inspection, project: str) -> Finding | None:
    found, number = at.estate[ask.project(project)], at.estate.numbers.get(project)
    broken = partial(Finding, link="project", subject=project)
    if found is None:
        return broken(cause="The project does not exist.", fix="Correct its `id` under `projects`.")
    if found.get("state") == "DELETE_REQUESTED":
        return broken(cause="The project is being deleted.", fix=run(gcloud.undelete_project(project)))
    for stated in at.wiring.projects:
        if stated.id == project and stated.number not in (None, number):
            return broken(
                cause=f"Its number is {number}, and the stack says {stated.number}.",
                fix=f"Write `number: {number}` at {at.wiring.locate('projects', stated.key, 'number')}, "
                "or correct the id.",
            )
    return None


def _api(at: Inspection, api: Api) -> Finding | None:
    if any(last_segment(each["name"]) == api.service for each in at.estate[ask.enabled_apis(api.project)]):
        return None
    # Not a refresh: Pulumi cannot read what lies behind a disabled API.
    fix = run(gcloud.enable_apis(api.project, api.service))
    if api in at.wiring.apis:
        fix += " If the stack was never deployed, `pulumi up` enables it."
    return Finding(link="api", subject=f"{api.service} in {api.project}", cause="It is disabled.", fix=fix)


def member_links(at: Inspection, member: str) -> Chain:
    """Only a service account in one of the stack's projects can be looked at."""
    account = account_named(member) if member.startswith("serviceAccount:") else None
    account = account and at.estate.with_project_id(account)
    if account and any(account.project == each.id for each in at.wiring.projects):
        ours = any(each.email == account.id for each in at.wiring.accounts)
        fix = at.redeploy if ours else "Correct its address in the stack, or have its owner restore it."
        yield from project_links(at, account.project)
        yield partial(account_usable, at, account, fix)


def account_usable(at: Inspection, account: Resource, if_gone: str) -> Finding | None:
    found, broken = at.estate[ask.account(account)], partial(Finding, link="account", subject=account.id)
    if found is None:
        return broken(cause="The service account does not exist.", fix=if_gone)
    if found.get("disabled"):
        enable = gcloud.enable_account(account)
        fix = f"`pulumi up` leaves it so, in case of a leak. Once it is safe, run `{enable}`."
        return broken(cause="The service account is disabled.", fix=fix)
    return None


def secret_links(at: Inspection, secret: Resource) -> Chain:
    yield from project_links(at, secret.project, "secretmanager.googleapis.com")
    yield partial(_secret, at, secret)


def _secret(at: Inspection, secret: Resource) -> Finding | None:
    if at.estate[ask.policy(secret)] is not None:
        return None
    fix = {
        "pulumi": at.redeploy,
        "manual": f"{at.redeploy} Then give it a value with `cxwire secret set`.",
        "existing": "Correct its key and `project` under `secrets`, or have its owner create it.",
    }[at.wiring.secrets[secret.id].source]
    return Finding(link="secret", subject=secret.name, cause="The secret does not exist.", fix=fix)


def key_usable(at: Inspection, secret: Resource, version: str | None = None) -> Finding | None:
    """For one of the stack's secrets. Without a `version`, the one that the stack states."""
    declared = at.wiring.secrets[secret.id]
    fix = {
        "pulumi": at.redeploy,
        "manual": run(f"cxwire secret set {secret.id} -s {at.wiring.stack}"),
        "existing": "Have its owner add a version.",
    }[declared.source]
    pinned = declared.version if declared.version.isdigit() else None
    if pinned:
        fix += " Then write the new number as its `version`, and deploy."
    return version_usable(at, secret, version or pinned or "latest", fix)


def version_usable(at: Inspection, secret: Resource, version: str, if_gone: str) -> Finding | None:
    found = at.estate[ask.secret_version(f"{secret.name}/versions/{version}")]
    broken = partial(Finding, link="secret", subject=secret.name, fix=if_gone)
    if found is None:
        return broken(cause="It has no value." if version == "latest" else f"It has no version {version}.")
    number, state = last_segment(found["name"]), found["state"].lower()
    cause = f"Version {number}, which is in use, is {state}."
    if state == "disabled":
        enable = gcloud.enable_secret_version(secret, number)
        fix = f"`pulumi up` leaves it so. If it leaked, store a new key; if not, run `{enable}`."
        return broken(cause=cause, fix=fix)
    return None if state == "enabled" else broken(cause=cause)
