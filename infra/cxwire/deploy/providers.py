"""Providers of cloud resources. Users' state holds this module's path and these class names."""

import hashlib
import json
from functools import partial
from pathlib import Path

from pulumi import dynamic

from cxwire.cloud import builds, roles, secrets
from cxwire.cloud.ces import agents, api, apps, tools
from cxwire.cloud.lookup import numbered
from cxwire.cloud.session import Session
from cxwire.deploy.archive import build_context
from cxwire.deploy.provider_base import Props, Provider
from cxwire.deploy.state_providers import (  # noqa: F401  (earlier states name them here)
    BindableProvider,
    GuardProvider,
    LedgerProvider,
    ServiceAgentProvider,
)
from cxwire.errors import CxwireError
from cxwire.wiring import Resource, bridges
from cxwire.wiring.tool_fields import DeclaredTool, differences, patch, variant_of
from cxwire.wiring.values import ResourceName


class ToolProvider(Provider):
    """After a refresh, `body` has the drift, and `written` what the stack wrote last."""

    optional = ("stated", "found_for", "expendable")
    collection = "tools"

    def name(self, props: Props) -> str:
        return f"{props['app']}/{self.collection}/{props['tool_id']}"

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        """Learning its agents is no reason to update a tool of the first release's."""
        return super().diff(_id, {"agents": _news.get("agents")} | _olds, {"agents": None} | _news)

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        if new.get("guarded") is False:
            raise CxwireError(
                f"This run did not save the ledger and the guard, so {self.name(new)} was not written.",
                "With `--target`, add `--target '**:Ledger::ledger' --target '**:CallGuard::**'`.",
            )
        if (key := new.get("awaited_key")) and secrets.lacks_version(session, key):
            raise CxwireError.of([tools.unusable_key(self.name(new), key)])
        earlier = _wish(old | {"body": old.get("written", old["body"])}) if old else None
        tools.put_tool(
            session, self.name(new), _wish(new), new["variables"], earlier=earlier, adopt=new["adopt"]
        )

    def observe(self, session: Session, props: Props) -> Props | None:
        live = api.find(session, self.name(props))
        if live is None:
            return None
        written: str = props.get("written") or props["body"]
        props = {key: value for key, value in props.items() if key != "written"} | {"body": written}
        differing = differences(_wish(props), live, by_id=partial(numbered, session))
        if not differing:
            return props
        body = json.loads(written)
        drifted = body | patch(live, body, differing)[0] if variant_of(live) else {}
        return props | {"body": json.dumps(drifted | {"drifted": differing}), "written": written}

    def remove(self, session: Session, props: Props) -> None:
        if _is_guarded(props) and api.find(session, self.name(props)):
            _refuse_if_served(session, props["app"], [self.name(props)])
        try:
            tools.delete_tool(session, self.name(props))
        except tools.StillAttachedError:  # an interrupted run may have attached it, and not recorded that
            share = _share({self.collection: {props["tool_id"]: ""}})
            for agent in props.get("agents", ()):
                agents.attach(session, f"{props['app']}/agents/{agent}", share, agents.Share())
            tools.delete_tool(session, self.name(props))


def _is_guarded(props: Props) -> bool:
    return bool(props.get("guarded")) and not props.get("expendable")


def _refuse_if_served(session: Session, app: str, tools: list[str]) -> None:
    """Stops a `destroy` that no guard came before. In an `up`, the last guard has removed the tools."""
    from cxwire.deploy.destroying import refuse_if_draft_is_served

    if tools:
        refuse_if_draft_is_served(session, app, tools)


def _wish(props: Props) -> DeclaredTool:
    return DeclaredTool(json.loads(props["body"]), props.get("stated", ()))


class ToolsetProvider(ToolProvider):
    collection = "toolsets"


class HandOffProvider(ToolProvider):
    collection = "agents"


class AttachmentProvider(Provider):
    optional = ("toolsets", "filters", "agents", "kept", "adopted", "expendable")

    def name(self, props: Props) -> str:
        return str(props["agent"])

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        agents.attach(session, new["agent"], _share(old or {}, staying=new), _share(new))

    def observe(self, session: Session, props: Props) -> Props | None:
        live = api.find(session, props["agent"])
        if live is None:
            return None
        attached, toolsets = agents.attached_tools(live), agents.attached_toolsets(live)
        seen = {
            "tools": {tool: text for tool, text in props["tools"].items() if tool in attached},
            "toolsets": {key: text for key, text in props.get("toolsets", {}).items() if key in toolsets},
            "agents": {
                key: text for key, text in props.get("agents", {}).items() if key in agents.children(live)
            },
            "filters": {key: sorted(toolsets.get(key, ())) for key in props.get("filters", ())},
        }
        return {key: seen.get(key, value) for key, value in props.items()}

    def remove(self, session: Session, props: Props) -> None:
        there_first = {"kept": [*props.get("kept", ()), *props.get("adopted", ())]}
        leaving = _share(props | there_first, staying={})
        if _is_guarded(props) and (attached := self.observe(session, props)):
            app, names = ResourceName(props["agent"]).app, []
            for collection in ("tools", "toolsets", "agents"):
                ids = attached.get(collection, {}).keys() & getattr(leaving, collection)
                names += [str(app.child(collection, own_id)) for own_id in ids]
            _refuse_if_served(session, app, names)
        agents.attach(session, props["agent"], leaving, agents.Share())


def _share(props: Props, staying: Props | None = None) -> agents.Share:
    """Given what is `staying`, it leaves out what is kept and leaves, so that this is not detached."""
    share = agents.Share(*(dict(props.get(key, {})) for key in ("tools", "toolsets", "filters", "agents")))
    for collection, _, tool in (each.partition("/") for each in props.get("kept", ())):
        if staying is not None and tool not in staying.get(collection, ()):
            getattr(share, collection).pop(tool, None)
    return share


class AppProvider(Provider):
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
            switch = bool(old and old["root_agent"])
            apps.ensure_root_agent(session, app, new["root_agent"], new["instruction"], switch=switch)

    def observe(self, session: Session, props: Props) -> Props | None:
        live = api.find(session, props["app"])
        if live is None:
            return None
        declared = api.declared_variables(live)
        root = props["root_agent"] and api.find(session, f"{props['app']}/agents/{props['root_agent']}")
        variables = [name for name in props["variables"] if name in declared]
        return props | {"variables": variables, "root_agent": props["root_agent"] if root else ""}

    def remove(self, session: Session, props: Props) -> None:
        apps.delete_app(session, props["app"])


class SecretProvider(Provider):
    """A secret that is not `owned` is tracked too, so that changing its source never deletes it."""

    optional = ("owner",)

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
        gone = props["owned"] and not secrets.secret_exists(session, self.name(props))
        return None if gone else props

    def remove(self, session: Session, props: Props) -> None:
        if props["on_destroy"] == "delete" or not props["holds_originals"]:
            secrets.delete_secret(session, self.name(props))


class CustomRoleProvider(Provider):
    def name(self, props: Props) -> str:
        return f"projects/{props['project']}/roles/{props['role_id']}"

    def write(self, session: Session, old: Props | None, new: Props) -> None:
        roles.put_role(session, self.name(new), new["title"], new["permissions"])

    def observe(self, session: Session, props: Props) -> Props | None:
        live = session.find(f"{roles.IAM_URL}/{self.name(props)}")
        return props if live and roles.role_matches(live, props["permissions"]) else None

    def remove(self, session: Session, props: Props) -> None:
        """The role stays: it grants nothing by itself, and another stack may use it."""


class BuildStoreProvider(Provider):
    def name(self, props: Props) -> str:
        return Resource(**props["repository"]).name

    def write(self, session: Session, old: Props | None, new: Props) -> Props | None:
        builds.create_store(session, Resource(**new["repository"]), new["bucket"], new["owner"])
        return None

    def observe(self, session: Session, props: Props) -> Props | None:
        return props if session.find(Resource(**props["repository"]).url) else None

    def remove(self, session: Session, props: Props) -> None:
        builds.delete_store(session, Resource(**props["repository"]), props["bucket"])


class ImageProvider(BuildStoreProvider):
    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=_olds["digest"] != _news["digest"])

    def write(self, session: Session, old: Props | None, new: Props) -> Props:
        folder = Path(new["folder"]) if new["folder"] else bridges.SOURCE
        if hashlib.sha256(build_context(folder, packed=False)).hexdigest() != new["digest"]:
            raise CxwireError(f"{folder} changed during the run.", "Run `pulumi up` again.")
        image = builds.build_image(
            session,
            Resource(**new["repository"]),
            new["bucket"],
            new["account"],
            source=build_context(folder),
            tag=new["digest"][:32],
            docker=(folder / "Dockerfile").is_file(),
        )
        return {"image": image}

    def remove(self, session: Session, props: Props) -> None:
        """Images go with their repository: a held service may still run this one."""
