"""What the ledger and the guard do in the cloud, from the records that the program gave them."""

import json
import os
from collections.abc import Collection
from dataclasses import replace

from cxwire.cloud import bindings
from cxwire.cloud.errors import ApiError
from cxwire.cloud.retry import retrying
from cxwire.cloud.session import Session
from cxwire.deploy.plan import sessions_would_be_lost
from cxwire.deploy.provider_base import Props
from cxwire.deploy.providers import AttachmentProvider, HandOffProvider, ToolProvider, ToolsetProvider
from cxwire.deploy.state import grant_from, rested_on
from cxwire.errors import CxwireError
from cxwire.estate import Estate, ask, read, read_for
from cxwire.estate.access import Access, State
from cxwire.wiring import Resource, Wiring
from cxwire.wiring.model import Project
from cxwire.wiring.values import ResourceName

WITHDRAW_VARIABLE = "CXWIRE_WITHDRAW"


def grant(session: Session, record: Props) -> None:
    wanted = grant_from(record)
    try:
        bindings.grant_patiently(session, wanted)
    except ApiError as error:
        if error.code != 404:
            raise
        cause = f"The {wanted.resource.label} does not exist, so {wanted.role} cannot be granted on it."
        raise CxwireError(cause, "If the stack made it, `pulumi up --refresh` makes it again.") from None


def remove(session: Session, records: Collection[Props]) -> None:
    """An attachment goes before its tools, and a tool before its grants. What is gone already is no error."""
    for record in (each for each in records if "attachment" in each):
        AttachmentProvider().remove(session, record["attachment"] | {"adopted": ()})
    for record in (each for each in records if "tool" in each):
        tool = ResourceName(record["tool"])
        provider = next(
            each()
            for each in (ToolProvider, ToolsetProvider, HandOffProvider)
            if each.collection == tool.collection
        )
        provider.remove(session, {"app": tool.app, "tool_id": tool.id, "agents": record["agents"]})
    for record in (each for each in records if "role" in each):
        try:
            bindings.revoke(session, grant_from(record))
        except ApiError as error:  # a run that died before it enabled the API made no grant through it
            if not (error.api_disabled and record.get("unrecorded")):
                raise


def clear(session: Session, url: str) -> None:
    """Deletes a leftover, and waits until its name is free. Google refuses an engine that has sessions."""

    def gone() -> None:
        if session.find(url):
            raise ApiError(f"Deleting {url}", 409, "ABORTED", "it is still there")

    session.delete(url)
    retrying(gone, when=lambda error: error.conflict)


def refuse_to_destroy(session: Session, guard: Props) -> None:
    """Raises if `destroy` would lose sessions, strip a protected app or break a call.

    An earlier release's guard lacks some of these lists.
    """
    engines = {name: Resource(**record["resource"]) for name, record in guard.get("engines", {}).items()}
    estate = read(session, map(ask.sessions, engines.values()))
    if lost := [
        sessions_would_be_lost(each, name) for name, each in engines.items() if estate[ask.sessions(each)]
    ]:
        raise CxwireError.of(lost)

    waived = (*guard.get("waived", ()), *os.environ.get(WITHDRAW_VARIABLE, "").split(","))
    override = f"To go on regardless, set {WITHDRAW_VARIABLE}=all."
    if "all" in waived:
        return
    if protected := guard.get("protected"):
        raise CxwireError(
            f"Nothing was destroyed, since this would strip what is protected: {', '.join(protected)}.",
            "First deploy an app with `on_destroy: keep` or `delete`, and a service without "
            f"`protect`. {override}",
        )

    going = [each for record in json.loads(guard.get("going", "[]")) if (each := rested_on(record))]
    state = State(ours=going, tools=guard.get("rewritten", ()), projects=guard.get("projects", ()))
    listed = tuple(Project(key=each, id=each, number=None) for each in guard.get("listed", ()))
    nothing = replace(Wiring(stack=""), projects=listed, withdraw=tuple(filter(None, waived)))

    def users(estate: Estate) -> tuple[set[str], list[CxwireError]]:
        access = Access(nothing, estate, state=state)
        rows = [row for row in map(access.row, going) if row.live is not False]
        served = [user for user in access.uses.users if user.deployments and access.follows_stack(user)]
        found = [
            *(user for row in rows for user in row.holders),
            *(u for u in served if not access.withdraws(u)),
        ]
        return set(map(str, found)), [row.doubt for row in rows if row.doubt]

    broken, doubts = users(read_for(session, users))
    if broken:
        raise CxwireError(
            "Nothing was destroyed, since that would break calls of:\n  " + "\n  ".join(sorted(broken)),
            f"Release a version without these, or deploy their entries with `hand_over:`. {override}",
        )
    if doubts:
        cause = f"What the apps still use could not be read, so nothing was destroyed. {doubts[0].cause}"
        raise CxwireError(cause, f"{doubts[0].fix} {override}")
