"""The changes that the ledger and the guards make in the cloud, from the records that they were given."""

from collections.abc import Collection
from typing import Any

from cxwire.cloud import bindings, builds
from cxwire.cloud.errors import ApiError
from cxwire.cloud.ownership import owner_of
from cxwire.cloud.retry import retrying
from cxwire.cloud.session import Session
from cxwire.deploy.provider_base import Props
from cxwire.deploy.providers import AttachmentProvider, HandOffProvider, ToolProvider, ToolsetProvider
from cxwire.deploy.state import grant_from, rested_on
from cxwire.errors import CxwireError
from cxwire.estate import UnreadableError, alerts, ask, read
from cxwire.wiring import Resource
from cxwire.wiring.owned import AlertPart, AlertPolicy
from cxwire.wiring.values import ResourceName

_TOOL_PROVIDERS = {kind.collection: kind for kind in (ToolProvider, ToolsetProvider, HandOffProvider)}


def grant(session: Session, record: Props) -> None:
    wanted = grant_from(record)
    try:
        bindings.grant_patiently(session, wanted)
    except ApiError as error:
        if error.code != 404:
            raise
        cause = f"The {wanted.resource.label} does not exist, so {wanted.role} cannot be granted on it."
        raise CxwireError(cause, "If the stack made it, `pulumi up --refresh` makes it again.") from None


def revoke_from_deleted(session: Session, record: Props) -> None:
    """Removes what is left of a grant under the name of a deleted account, and leaves a live one."""
    bindings.revoke(session, grant_from(record), only_deleted=True)


def remove(session: Session, records: Collection[Props]) -> None:
    """Removes attachments, tools, grants, and whatever else a run made and did not record, in that order.

    What is gone already is no error. A resource that Pulumi has recorded is left to Pulumi.
    """
    for record in records:
        if "attachment" in record:
            AttachmentProvider().remove(session, record["attachment"] | {"adopted": (), "guarded": None})
    for record in records:
        if "tool" in record:
            tool = ResourceName(record["tool"])
            provider = _TOOL_PROVIDERS[tool.collection]()
            provider.remove(session, {"app": tool.app, "tool_id": tool.id, "agents": record["agents"]})
    for record in records:
        if "role" in record:
            _revoke(session, record)
    marked = [record for record in records if "marked_for" in record]
    for record in sorted(marked, key=_is_needed_by_others):
        _delete_if_marked(session, record)


def clear(session: Session, url: str) -> None:
    """Deletes a leftover, and waits until its name is free. Google refuses an engine that has sessions."""

    def gone() -> None:
        if session.find(url):
            raise ApiError(f"Deleting {url}", 409, "ABORTED", "it is still there")

    session.delete(url)
    retrying(gone, when=lambda error: error.conflict)


def _revoke(session: Session, record: Props) -> None:
    try:
        bindings.revoke(session, grant_from(record))
    except ApiError as error:  # a run that died before it enabled the API made no grant through it
        if not (error.api_disabled and record.get("unrecorded")):
            raise


def _is_needed_by_others(record: Props) -> bool:
    """A service goes before its account and its image, and a policy before its metrics and channels."""
    subject = rested_on(record)
    if isinstance(subject, AlertPart):
        return subject.type is not AlertPolicy
    return isinstance(subject, Resource) and subject.kind != "run_service"


def _delete_if_marked(session: Session, record: Props) -> None:
    """Deletes what an interrupted run may have made. Without the stack's mark, it is someone else's."""
    subject = rested_on(record)
    assert isinstance(subject, Resource | AlertPart)
    for url, live in _found(session, subject).items():
        is_a_copy = "title" in record and live.get("displayName") != record["title"]
        if is_a_copy or owner_of(live) != record["marked_for"]:
            continue
        if isinstance(subject, Resource) and "bucket" in record:
            builds.delete_store(session, subject, record["bucket"])
        else:
            session.delete(url)


def _found(session: Session, subject: Resource | AlertPart) -> dict[str, Any]:
    """The live things that go by that name, by their addresses."""
    try:
        if isinstance(subject, AlertPart):
            estate = read(session, [alerts.listing(subject)])
            return {alerts.address(subject, live): live for live in alerts.find(subject, estate)}
        live = read(session, [ask.resource(subject)])[ask.resource(subject)]
        return {subject.url: live} if live else {}
    except UnreadableError as error:
        if not error.refusal.api_disabled:
            raise
        return {}
