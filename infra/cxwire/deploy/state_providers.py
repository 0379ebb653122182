"""Providers of what is in the state alone. Users' state holds this module's path and these class names.

Every grant waits for them, and the engine does nothing else while it loads one. So what they need only
for a request is imported when they make it.
"""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

from pulumi import dynamic

from cxwire.cloud.errors import tolerating
from cxwire.deploy.provider_base import Props, Provider, own
from cxwire.errors import CxwireError

if TYPE_CHECKING:
    from cxwire.cloud.session import Session

WITHDRAW_VARIABLE = "CXWIRE_WITHDRAW"
# The serials of the guards that this process has deleted. Each shows that its run was recorded whole.
_finished: set[int] = set()
# In an `up`, what it is to fail with, or "". Empty in a `destroy`.
_updating: list[str] = []


class _StateOnly(Provider):
    """Has nothing of its own in the cloud to read or to delete."""

    def observe(self, session: Session, props: Props) -> Props | None:
        return props

    def remove(self, session: Session, props: Props) -> None:
        pass


class ServiceAgentProvider(_StateOnly):
    def name(self, props: Props) -> str:
        return str(props["member"])

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        from cxwire.cloud import bindings

        bindings.await_service_agent(session, new["project"], new["member"])


class BindableProvider(_StateOnly):
    def name(self, props: Props) -> str:
        return str(props["grant"]["role"])

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        from cxwire.cloud import bindings
        from cxwire.deploy.records import grant_from

        if old is None:
            bindings.grant_patiently(session, grant_from(new["grant"]))


class LedgerProvider(_StateOnly):
    """With a `failure`, it is replaced, and deleting the old one fails.

    That is the last step of a run. A program that fails would keep Pulumi from revoking anything.
    """

    optional = ("failure",)

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        _updating[:] = [_news.get("failure", "")]
        return dynamic.DiffResult(True, ["failure"]) if _updating[0] else super().diff(_id, _olds, _news)

    def name(self, props: Props) -> str:
        return "ledger"

    def written(self, old: Props | None, new: Props) -> Props:
        return super().written(old, new) if new["abandoned"] or new["duplicates"] else own(new)

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        from cxwire.deploy.records import Ledger

        ledger = Ledger.of(new)
        _revoke(session, ledger.abandoned)
        for url in ledger.duplicates:
            session.delete(url)  # without `force`, Google refuses to delete one that has sessions

    def remove(self, session: Session, props: Props) -> None:
        from cxwire.deploy.records import Ledger

        ledger = Ledger.of(props)
        if any(_updating):
            raise CxwireError(_updating[0])
        if not _updating and ledger.serial > max(_finished, default=-1):
            _revoke(session, [record for record in ledger.making.values() if record])


def _revoke(session: Session, records: list[Props]) -> None:
    from cxwire.cloud import bindings
    from cxwire.deploy.records import grant_from

    for record in records:
        with tolerating(403):  # whoever may not revoke it cannot have made it
            bindings.revoke(session, grant_from(record))


def _remove_adopted(session: Session, kind: str, props: Props) -> None:
    from cxwire.cloud import bindings
    from cxwire.deploy import providers
    from cxwire.deploy.records import grant_from

    if kind.startswith("cxwire."):
        getattr(providers, f"{kind.removeprefix('cxwire.')}Provider")().remove(
            session, props | {"adopted": ()}
        )
    else:
        bindings.revoke(session, grant_from(props))


def _spare_sessions(session: Session, engines: Props) -> None:
    from cxwire.cloud.engines import has_sessions, sessions_would_be_lost
    from cxwire.wiring import Resource

    for label, fields in engines.items():
        if has_sessions(session, engine := Resource(**fields)):
            raise CxwireError.of([sessions_would_be_lost(engine, label.split("/", 2)[2])])


class GuardProvider(_StateOnly):
    def name(self, props: Props) -> str:
        return "still-in-use"

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        """A removal that is done is no reason for an update."""
        return super().diff(_id, _olds | {"removing": "[]"}, _news)

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        for each in json.loads(new["removing"]):
            _remove_adopted(session, each["kind"], each["props"])

    def remove(self, session: Session, props: Props) -> None:
        """The first release's guard lists nothing that is going."""
        from cxwire.deploy.records import needed_from
        from cxwire.estate.holds import Withdrawal

        _spare_sessions(session, props.get("engines", {}))
        waived = [*props.get("waived", ()), *os.environ.get(WITHDRAW_VARIABLE, "").split(",")]
        withdrawal = Withdrawal(
            projects=props.get("projects", ()),
            going=[needed_from(record) for record in json.loads(props.get("going", "[]"))],
            rewritten=set(props.get("rewritten", ())),
            waived=waived,
        )
        override = f"To go on regardless, set {WITHDRAW_VARIABLE}=all."
        try:
            users = sorted({str(user) for found in withdrawal.read(session).values() for user in found})
        except CxwireError as error:
            cause = f"What the apps still use could not be read, so nothing was destroyed. {error.cause}"
            raise CxwireError(cause, f"{error.fix} {override}") from None
        if users:
            raise CxwireError(
                "Nothing was destroyed, since that would break calls of:\n  " + "\n  ".join(users),
                f"Release a version without these, or deploy their entries with `hand_over:`. {override}",
            )
        _finished.add(int(props.get("serial", -1)))
