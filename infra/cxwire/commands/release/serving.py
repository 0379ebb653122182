"""The two changes that a release makes: a new version, and the deployment's move to it."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from cxwire.cloud.ces.api import change, create
from cxwire.cloud.session import Json, Session
from cxwire.commands.release.changes import changes
from cxwire.commands.release.proposal import Proposal, ReleaseRequest, propose
from cxwire.errors import CxwireError
from cxwire.estate import Estate, Version, ask, read, read_for
from cxwire.wiring.values import ResourceName

_AGAIN = "Run the command again, to see what would be released now."


def prepare(session: Session, request: ReleaseRequest) -> Proposal:
    """Reads what is live, and changes nothing."""
    return propose(request, read_for(session, partial(propose, request), known=_draft(session, request)))


def serve(session: Session, shown: Proposal) -> str:
    """The id of the version that is served afterwards. A failure leaves the deployment as it was."""
    request, version = shown.request, shown.candidate.id
    if shown.candidate.is_draft:
        version = _make_version(session, request)
        if changes(shown.candidate, Version(_draft(session, request), request.app_name)):
            raise CxwireError(f"The draft was edited meanwhile, so {version} is not served.", _AGAIN)
    # A person may have taken long to answer, and an `up` or another release may have run.
    now = prepare(session, replace(request, to=version))
    if (now.served, now.split) != (shown.served, shown.split):
        raise CxwireError(f"Someone else moved {shown.deployment_label} meanwhile.", _AGAIN)
    if now.problems:
        raise CxwireError.of(now.problems)
    body: Json = {"appVersion": f"{request.app_name}/versions/{version}"}
    if now.deployment is None:
        body |= {"displayName": request.deployment, "channelProfile": {"channelType": "API"}}
        made = create(session, f"{request.app_name}/deployments", body, deploymentId=request.deployment)
        if not made and not prepare(session, now.request).unchanged:  # our own try's reply may have been lost
            raise CxwireError(f"Someone else created {request.deployment} meanwhile.", _AGAIN)
    else:
        mask = "appVersion,experimentConfig" if now.split else "appVersion"
        change(session, "PATCH", request.deployment_name, body, updateMask=mask)
    return version


def _draft(session: Session, request: ReleaseRequest) -> Estate:
    app = request.app_name
    projects = {app.project, *(each.id for each in request.wiring.projects)}
    return read(
        session, [*map(ask.project, projects), *ask.contents(app), ask.guardrails(app), ask.examples(app)]
    )


def _make_version(session: Session, request: ReleaseRequest) -> str:
    """The id is ours, so that a repeated request makes no second version."""
    version = f"release-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    body = {"displayName": version, "description": f"Made by cxwire for {request.deployment}."}
    made = create(session, f"{request.app_name}/versions", body, appVersionId=version)
    return ResourceName(made["name"]).id if made else version
