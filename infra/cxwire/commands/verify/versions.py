"""The links of one version of an app, found from its own tools, since the stack may have moved on."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from cxwire.cloud.ces.api import last_segment
from cxwire.commands.verify.findings import Finding, run
from cxwire.commands.verify.foundations import account_usable, version_usable
from cxwire.commands.verify.grants import admitted
from cxwire.commands.verify.inspection import Chain, Inspection
from cxwire.commands.verify.origins import origins_allowed
from cxwire.commands.verify.targets import engine_exists, exists_in_studio, service_admits
from cxwire.estate import Use, Version, served_versions, uses_in
from cxwire.estate.needs import host_of, iam_checks, names_of
from cxwire.wiring.gcloud import gcloud_command
from cxwire.wiring.names import origin
from cxwire.wiring.values import ResourceName

_GONE = "Have its owner restore it."


def findings_in(
    at: Inspection, version: Version, skip: Collection[Use] = ()
) -> Iterator[tuple[Use, Finding]]:
    """Those of a tool that no agent has are tolerated: only code could call it."""
    uses = [use for use in uses_in(version) if use not in skip]
    agents = version.agents
    attached = {agent["name"] for agent in agents}
    attached |= {tool for agent in agents for tool in agent.get("tools", ())}
    attached |= {each["toolset"] for agent in agents for each in agent.get("toolsets", ())}
    in_use = {tuple(name.split("/")[6:8]) for name in attached}
    for use in uses:
        for finding in at.follow(_links(at, version.app_name, use, uses)):
            idle = tuple(use.name.split("/")[6:8]) not in in_use
            yield use, replace(finding, tolerated=True) if idle else finding


def served_findings(at: Inspection, key: str, skip: Collection[Use]) -> Iterator[tuple[Use, Finding]]:
    """For each deployment of the stack's app `key`. `skip` has the tools that are checked as connections."""
    app = at.wiring.studio[key].name
    for version, deployments in served_versions(at.estate, app).items():
        served = at.version(app, version)
        what = "the draft" if served.is_draft else f"version {version}"
        otherwise = "" if served.is_draft else f" Or move on from that version: `{at.release(key)}`."
        for use, finding in findings_in(at, served, skip):
            cause = f"It serves {what}, whose tool {use.label} needs {finding.subject}. {finding.cause}"
            for deployment in deployments:
                subject, fix = f"{app}/deployments/{deployment}", finding.fix + otherwise
                yield use, replace(finding, link="deployment", subject=subject, cause=cause, fix=fix)


def _links(at: Inspection, app: ResourceName, use: Use, peers: list[Use]) -> Chain:
    found = list(iam_checks(at.estate, app, use, regions=at.regions))
    for check in found:
        resource = check.grant.resource
        if check.called:
            yield partial(exists_in_studio, at, check.called, _GONE)
        elif resource.kind == "secret":
            yield partial(
                version_usable, at, resource, last_segment(use.secret_version or ""), "It cannot be restored."
            )
        elif resource.kind == "account":
            yield partial(account_usable, at, resource, _GONE)
        elif resource.kind == "engine":
            yield partial(engine_exists, at, resource, "It cannot be restored.")
        elif resource.kind == "run_service":
            yield partial(service_admits, at, resource, _audience(use), _GONE, from_app=True)
        yield partial(admitted, at, check.grant, names_of(check.called), run(gcloud_command(check.grant)))
    if not found:
        yield from (partial(_unplaced, url) for url in use.urls if host_of(url).endswith(".run.app"))
    yield partial(origins_allowed, at, app, use, peers)


def _audience(use: Use) -> str | None:
    return next((origin(url) for url in use.urls if not host_of(url).endswith(".run.app")), None)


def _unplaced(url: str) -> Finding:
    return Finding(
        status="unknown",
        link="target",
        subject=host_of(url),
        cause="No service was found at this address in the stack's regions, so it was not checked.",
        fix="Declare it as a `cloud_run` remote, if it is yours.",
        tolerated=True,
    )
