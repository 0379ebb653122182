"""Dynamic providers. Users' state holds this module's path and these class names: never move or rename them.

They are stateless and pickled by reference, so a resource is always handled by the installed code.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pulumi import dynamic

from cxwire.cloud import bindings, roles, secrets
from cxwire.cloud.ces import agents, api, apps, tools
from cxwire.cloud.session import Session
from cxwire.deploy.records import grant_from
from cxwire.errors import CxwireError, InputError
from cxwire.text import printable

Props = dict[str, Any]

GRANT_SECONDS = 90  # no API tells when a new grant has spread


@contextmanager
def _session() -> Iterator[Session]:
    try:
        yield Session()
    except CxwireError as error:
        sys.tracebacklimit = 0  # Pulumi's provider host would print the message below a traceback
        raise CxwireError(printable(str(error))) from None


def _own(props: Props) -> Props:
    return {key: value for key, value in props.items() if key != "__provider"}


class _Provider(dynamic.ResourceProvider):
    """A resource's Pulumi name says what it is, so a change is always an update, never a replacement."""

    serialize_as_secret_always = False

    def name(self, props: Props) -> str:
        raise NotImplementedError

    def write(self, session: Session, old: Props | None, new: Props) -> Props | None:
        """Returns what the state must remember besides `new`."""
        raise NotImplementedError

    def observe(self, session: Session, props: Props) -> Props | None:
        """`props` as they would have to be to describe the live resource; None if it is gone."""
        raise NotImplementedError

    def remove(self, session: Session, props: Props) -> None:
        raise NotImplementedError

    def create(self, props: Props) -> dynamic.CreateResult:
        with _session() as session:
            learnt = self.write(session, None, props) or {}
        return dynamic.CreateResult(self.name(props), _own(props) | learnt)

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=any(_olds.get(key) != new for key, new in _own(_news).items()))

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        with _session() as session:
            learnt = self.write(session, _olds, _news) or {}
        return dynamic.UpdateResult(_own(_news) | learnt)

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        with _session() as session:
            live = self.observe(session, _own(props))
        if live is None:
            return dynamic.ReadResult("", {})
        return dynamic.ReadResult(id_, live, inputs=None if live == _own(props) else live)

    def delete(self, _id: str, _props: Props) -> None:
        with _session() as session:
            self.remove(session, _props)


class ToolProvider(_Provider):
    def name(self, props: Props) -> str:
        return f"{props['app']}/tools/{props['tool_id']}"

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        overwrite = old is not None or new["adopt"]
        tools.put_tool(
            session, self.name(new), json.loads(new["body"]), new["variables"], overwrite=overwrite
        )

    def observe(self, session: Session, props: Props) -> Props | None:
        live = api.find(session, self.name(props))
        if live is None:
            return None
        if not tools.differences(session, json.loads(props["body"]), live):
            return props
        return props | {"body": json.dumps({k: live[k] for k in ("remoteAgentTool", "timeout") if k in live})}

    def remove(self, session: Session, props: Props) -> None:
        tools.delete_tool(session, self.name(props))


class AttachmentProvider(_Provider):
    """`tools` maps each tool's id to its routing paragraph, which is empty unless the stack made the app."""

    def name(self, props: Props) -> str:
        return str(props["agent"])

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        agents.attach(session, new["agent"], old["tools"] if old else {}, new["tools"])

    def observe(self, session: Session, props: Props) -> Props | None:
        live = api.find(session, props["agent"])
        if live is None:
            return None
        attached = agents.attached_tools(live)
        return props | {"tools": {tool: text for tool, text in props["tools"].items() if tool in attached}}

    def remove(self, session: Session, props: Props) -> None:
        agents.attach(session, props["agent"], props["tools"], {})


class AppProvider(_Provider):
    def name(self, props: Props) -> str:
        return str(props["app"])

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        app = new["app"]
        if old is None:
            apps.create_app(session, app, new["display_name"], new.get("owner", ""), new.get("model"))
        if old and new.get("owner") not in (None, old.get("owner")):
            apps.mark_app(session, app, new["owner"])
        if old and new.get("model") not in (None, old.get("model")):
            apps.set_model(session, app, new["model"])
        apps.declare_variables(session, app, new["variables"])
        if old and old["display_name"] != new["display_name"]:
            apps.update_app(session, app, {"displayName": new["display_name"]})
        if old is None or old["root_agent"] != new["root_agent"]:
            apps.ensure_root_agent(
                session, app, new["root_agent"], new["instruction"], switch=old is not None
            )

    def observe(self, session: Session, props: Props) -> Props | None:
        live = api.find(session, props["app"])
        if live is None:
            return None
        declared = api.declared_variables(live)
        return props | {"variables": [name for name in props["variables"] if name in declared]}

    def remove(self, session: Session, props: Props) -> None:
        apps.delete_app(session, props["app"])


class SecretProvider(_Provider):
    """A secret that is not `owned` is tracked too, so that changing its source never deletes it."""

    def name(self, props: Props) -> str:
        return f"projects/{props['project']}/secrets/{props['secret_id']}"

    def write(self, session: Session, old: Props | None, new: Props) -> Props:
        originals = new["on_destroy"] != "delete-copies" or bool(old and old["holds_originals"])
        if new["owned"] and not (old and old["owned"]):
            originals |= secrets.create_secret(
                session, self.name(new), new["locations"], new.get("owner", "")
            )
        elif new["owned"] and old and old["locations"] != new["locations"]:
            raise CxwireError(
                f"The locations of {self.name(new)} are fixed.", "Restore them, or use a new secret id."
            )
        elif new["owned"] and old and old.get("owner") != new.get("owner"):
            secrets.mark_secret(session, self.name(new), new["owner"])
        return {"holds_originals": originals}

    def observe(self, session: Session, props: Props) -> Props | None:
        gone = props["owned"] and session.find(f"{secrets.SECRETS_URL}/{self.name(props)}") is None
        return None if gone else props

    def remove(self, session: Session, props: Props) -> None:
        if props["on_destroy"] == "delete" or not props["holds_originals"]:
            secrets.delete_secret(session, self.name(props))


class CustomRoleProvider(_Provider):
    def name(self, props: Props) -> str:
        return f"projects/{props['project']}/roles/{props['role_id']}"

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        roles.put_role(session, self.name(new), new["title"], new["permissions"])

    def observe(self, session: Session, props: Props) -> Props | None:
        live = session.find(f"{roles.IAM_URL}/{self.name(props)}")
        return props if live and roles.role_matches(live, props["permissions"]) else None

    def remove(self, session: Session, props: Props) -> None:
        """The role stays: it grants nothing by itself, and another stack may use it."""


class _StateOnly(_Provider):
    """Has nothing of its own in the cloud to read or to delete."""

    def observe(self, session: Session, props: Props) -> Props | None:
        return props

    def remove(self, session: Session, props: Props) -> None:
        pass


class ServiceAgentProvider(_StateOnly):
    def name(self, props: Props) -> str:
        return str(props["member"])

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        bindings.await_service_agent(session, new["project"], new["member"])


class BindableProvider(_StateOnly):
    def name(self, props: Props) -> str:
        return str(props["grant"]["role"])

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        if old is None:
            bindings.grant_patiently(session, grant_from(new["grant"]))


class SettledProvider(_StateOnly):
    def name(self, props: Props) -> str:
        return "settled"

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        seconds = os.environ.get("CXWIRE_GRANT_SECONDS") or str(GRANT_SECONDS)
        if not seconds.isdecimal():
            raise InputError("CXWIRE_GRANT_SECONDS is not a whole number.", "Correct it, or unset it.")
        if set(new["grants"]) - set(old["grants"] if old else ()):
            time.sleep(int(seconds))


class GuardProvider(_StateOnly):
    def check(self, _olds: Props, news: Props) -> dynamic.CheckResult:
        doomed = [name for name in _olds.get("created", ()) if name in news["referenced"]]
        reason = (
            f"This change would delete {', '.join(doomed)}, which the stack created and still uses.\n"
            "  Fix: Undo it, or remove what uses it too. To keep it without managing it, see "
            '"Handing something over" in the manual.'
        )
        return dynamic.CheckResult(news, [dynamic.CheckFailure("created", reason)] if doomed else [])

    def name(self, props: Props) -> str:
        return "still-in-use"

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        pass
