"""Providers of what is in the state alone. Users' state holds this module's path and these class names.

Every grant waits for them, and the engine does nothing else while it loads one. So what they need only
for a request is imported when they make it.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from pulumi import dynamic

from cxwire.deploy.provider_base import Props, Provider, own, refuse
from cxwire.errors import CxwireError

if TYPE_CHECKING:
    from cxwire.cloud.session import Session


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
        from cxwire.deploy import actions

        if old is None:
            actions.grant(session, new["grant"])


class LedgerProvider(_StateOnly):
    def name(self, props: Props) -> str:
        return "ledger"

    def written(self, old: Props | None, new: Props) -> Props:
        has_work = new["revoking"] or new["discarding"] or new["clearing"]
        return super().written(old, new) if has_work else own(new)

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        from cxwire.deploy import actions

        actions.remove(session, new["revoking"])
        actions.remove(session, new["discarding"])
        for url in new["clearing"]:
            actions.clear(session, url)

    def remove(self, session: Session, props: Props) -> None:
        """Removes what Pulumi retained or never recorded. `destroy` deletes the ledger last.

        The list in the ledger of 340e891 may be out of date, so what that names is left.
        """
        from cxwire.deploy import actions, destroying
        from cxwire.deploy.state import Ledger

        if "removal" in props:
            actions.remove(session, destroying.left_to_remove(session, Ledger.of(props)))


class _Refusing(_StateOnly):
    """Stops a `--replace`, and a `destroy` that would do harm."""

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        """Pulumi asks with `intact` unknown when it is about to delete one of the resources to replace it."""
        if _news.get("intact") is not True:
            cause = "This run would replace a resource of cxwire's, which would drop calls or lose data."
            fix = "Leave out `--replace`. To repair what was changed by hand, run `pulumi up --refresh`."
            refuse(CxwireError(cause, fix))
        return super().diff(_id, _olds, _news)

    def remove(self, session: Session, props: Props) -> None:
        """Revokes its shared grants too, since the ledger of an unfinished run may no longer list them."""
        from cxwire.deploy import actions, destroying

        destroying.refuse_to_destroy(session, props)
        actions.remove(session, json.loads(props.get("shared_grants", "[]")))


class CallGuardProvider(_Refusing):
    def name(self, props: Props) -> str:
        return f"calls-{props['protects']}"

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        """That the tools have left since the last run is no change."""
        return super().diff(_id, _olds | {"leaving_tools": []}, {"leaving_tools": []} | _news)

    def written(self, old: Props | None, new: Props) -> Props:
        return own(new)


class GuardProvider(_Refusing):
    """The last guard, which also does what Pulumi cannot before the deletions."""

    def name(self, props: Props) -> str:
        return "still-in-use"

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        return super().diff(_id, _olds | {"restoring": "[]", "removing": "[]"}, _news)

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        from cxwire.deploy import actions

        restoring = json.loads(new["restoring"])
        for record in restoring:
            actions.revoke_from_deleted(session, record)
        if old is None:  # with `--replace`, the guard that was just deleted has revoked these
            restoring += [record for record in json.loads(new["shared_grants"]) if record["declared"]]
        for record in restoring:
            actions.grant(session, record)
        actions.remove(session, json.loads(new["removing"]))
        if new["failure"]:
            raise CxwireError(new["failure"])
