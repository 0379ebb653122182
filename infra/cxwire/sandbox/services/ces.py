"""CX Agent Studio: apps, and their agents, tools, toolsets, versions and deployments."""

import copy
import hashlib
import re
import uuid
from dataclasses import dataclass, replace

from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Json, now, relative
from cxwire.sandbox.emulator.collection import StandardMethods, check_etag, check_id, masked, page
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services.ces_tools import check_tool, check_toolset, require_fields

APPS = "projects.locations.apps"
DRAFT = "/versions/-"
_ID = r"[a-zA-Z0-9][a-zA-Z0-9-_]{4,35}"
_MAX_VARIABLES = _MAX_TOOLS_OF_AN_AGENT = 100
_IN_A_SNAPSHOT = ("agents", "tools", "toolsets", "guardrails", "examples")
_TEXT = {"type": "STRING"}
_SESSION = dict.fromkeys(("channel", "language_code", "modality", "recording_control"), _TEXT)
_APP_DEFAULTS: Json = {
    "loggingSettings": {"conversationLoggingSettings": {"retentionWindow": "31536000s"}},
    "modelSettings": {"model": "gemini-3.5-flash"},
    "timeZoneSettings": {"timeZone": "America/Los_Angeles"},
}
_PREDEFINED = [
    {"name": "current_date", "description": "The time now, with its zone.", "schema": _TEXT},
    {
        "name": "_session",
        "description": "How the session is conducted.",
        "schema": {"type": "OBJECT", "properties": _SESSION},
    },
]


def _canonical(cloud: Cloud, name: str) -> str:
    if (location := name.split("/")[3]) not in ("us", "eu"):
        raise invalid(f"Location '{location}' is not supported. Use 'us' or 'eu'.")
    return cloud.canonical(name)


api = GoogleApi(
    name="ces", versions=("v1", "v1beta"), hosts=r"ces\.(us|eu)\.rep\.googleapis\.com", canonical=_canonical
)


def app_of(resource: str) -> str:
    return "/".join(resource.split("/")[:9])


def _location_of(resource: str) -> str:
    return "/".join(resource.split("/")[:7])


def resolve(cloud: Cloud, reference: str) -> str:
    """The full name of a reference, which is kept as it was sent: with the project's id or its number."""
    return f"//{api.service}/{cloud.canonical(reference)}"


def _as_shown(app: Json) -> Json:
    return _APP_DEFAULTS | app | {"predefinedVariableDeclarations": _PREDEFINED}


def snapshot(cloud: Cloud, app: str) -> Json:
    """The draft as it is now, as a version holds it."""
    parts = {kind: found for kind in _IN_A_SNAPSHOT if (found := cloud.children(f"{app}/{kind}"))}
    return copy.deepcopy({"app": _as_shown(cloud.get(app)), **parts})


def split_of(deployment: Json) -> Json:
    split: Json = deployment.get("experimentConfig", {}).get("versionRelease", {})
    return split


def _require_unlocked(call: Call) -> None:
    if call.cloud.get(app_of(call.resource)).get("locked"):
        raise Rejection("FAILED_PRECONDITION", f"The app '{relative(app_of(call.resource))}' is locked.")


def check_references(cloud: Cloud, owner: str, kind: str, references: list[str]) -> None:
    """Each must name one of the `kind` of the app that `owner` is in, and no two the same."""
    app, seen = app_of(resolve(cloud, owner)), set()
    for reference in references:
        check_id(reference, rf"projects/[^/]+/locations/[^/]+/apps/[^/]+/{kind}/[^/]+")
        resource = resolve(cloud, reference)
        if app_of(resource) != app or resource not in cloud.resources:
            raise invalid(f"'{reference}' does not exist in this app.")
        if resource in seen:
            raise invalid(f"'{reference}' is listed twice.")
        seen.add(resource)


def _check_app(call: Call, app: Json) -> None:
    if call.method == "PATCH" and app.get("locked"):
        _require_unlocked(call)
    variables = app.get("variableDeclarations", [])
    for variable in variables:
        require_fields(variable, "variableDeclarations", "name description schema")
        check_id(variable["name"], r"[A-Za-z_]\w*")
    if not len({each["name"] for each in variables}) == len(variables) <= _MAX_VARIABLES:
        raise invalid(f"An app has at most {_MAX_VARIABLES} variables, each with its own name.")
    check_references(call.cloud, app["name"], "agents", [app["rootAgent"]] if "rootAgent" in app else [])
    check_references(call.cloud, app["name"], "guardrails", app.get("guardrails", []))


def _check_agent(call: Call, agent: Json) -> None:
    if len(agent.get("tools", ())) > _MAX_TOOLS_OF_AN_AGENT:
        raise invalid(f"An agent has at most {_MAX_TOOLS_OF_AN_AGENT} tools.")
    for kind, references in {
        "tools": agent.get("tools", []),
        "toolsets": [each.get("toolset", "") for each in agent.get("toolsets", ())],
        "agents": agent.get("childAgents", []),
        "guardrails": agent.get("guardrails", []),
    }.items():
        check_references(call.cloud, agent["name"], kind, references)


def _complete_version(call: Call, version: Json) -> None:
    if call.method == "POST":
        version["snapshot"] = snapshot(call.cloud, call.resource)
        if "@" in (member := call.token or ""):
            version["creator"] = member.partition(":")[2]
    else:
        stored = call.cloud.get(call.resource)
        version.update({field: stored[field] for field in ("snapshot", "creator") if field in stored})


def _versions_of(deployment: Json) -> list[str]:
    holders = (deployment, *split_of(deployment).get("trafficAllocations", ()))
    return [each["appVersion"] for each in holders if not each.get("appVersion", DRAFT).endswith(DRAFT)]


def _check_deployment(call: Call, deployment: Json) -> None:
    for version in _versions_of(deployment):
        check_references(call.cloud, deployment["name"], "versions", [version])
    allocations = split_of(deployment).get("trafficAllocations", ())
    shares = [int(each.get("trafficPercentage", 0)) for each in allocations]
    if shares and (sum(shares) != 100 or min(shares) < 0):
        raise invalid("The traffic percentages must be between 0 and 100, and sum to 100.")
    for input_only in ("instagramCredentials", "whatsappCredentials"):
        deployment.pop(input_only, None)


def _without(body: Json, *fields: str) -> Json:
    return {name: value for name, value in body.items() if name not in fields}


@dataclass(frozen=True, kw_only=True)
class _Resources(StandardMethods):
    """A collection of CES's: a chosen id follows its rule, and a generated one is a UUID."""

    id_pattern: str = _ID

    def create(self, call: Call) -> Json:
        given = call.query.get(self.id_parameter)
        if given and not re.fullmatch(self.id_pattern, given):
            raise invalid(f"The resource id '{given}' must match the pattern {_ID}.")
        given = given or str(uuid.UUID(bytes=hashlib.sha256(call.cloud.etag().encode()).digest()[:16]))
        return super().create(replace(call, query={**call.query, self.id_parameter: given}))


def operation(call: Call, message: str, response: Json) -> Json:
    """A long-running operation, which is seen to be done only by asking for it."""
    types, name = "type.googleapis.com/google", f"{_location_of(call.resource)}/operations"
    metadata = {
        "@type": f"{types}.cloud.ces.{call.version}.OperationMetadata",
        "createTime": now(),
        "requestedCancellation": False,
    }
    name += f"/operation-{call.cloud.serial()}"
    begun = {"name": relative(name), "metadata": metadata, "done": False}
    call.cloud.hidden[name] = begun | {
        "metadata": metadata | {"endTime": now()},
        "done": True,
        "response": {"@type": f"{types}.{message}", **copy.deepcopy(response)},
    }
    return begun


@api.method("projects.locations.operations.get", "ces.operations.get")
def _get_operation(call: Call) -> Json:
    return call.cloud.hidden.get(call.resource) or call.cloud.get(call.resource)


class _Apps(_Resources):
    def create(self, call: Call) -> Json:
        return operation(call, f"cloud.ces.{call.version}.App", _as_shown(super().create(call)))

    def get(self, call: Call) -> Json:
        return _as_shown(super().get(call))

    def list(self, call: Call) -> Json:
        found = super().list(call)
        return found | {"apps": [*map(_as_shown, found["apps"])]} if found else found

    def patch(self, call: Call) -> Json:
        return _as_shown(super().patch(call))

    def delete(self, call: Call) -> Json:
        _require_unlocked(call)
        return operation(call, "protobuf.Empty", super().delete(call))


@dataclass(frozen=True, kw_only=True)
class _Parts(_Resources):
    """A collection inside an app."""

    limit: int | None = None
    unique_names: bool = False
    unread: tuple[str, ...] = ()
    """Fields that `get` leaves out."""
    unlisted: tuple[str, ...] = ()
    listed_as: str = ""
    nested: bool = True

    def create(self, call: Call) -> Json:
        return _without(super().create(call), "etag")

    def get(self, call: Call) -> Json:
        return _without(super().get(call), *self.unread)

    def list(self, call: Call) -> Json:
        if "filter" in call.query:
            raise invalid("The sandbox does not filter what is inside an app.")
        items = call.cloud.children(self._collection(call))
        if order := call.query.get("orderBy"):
            if not (found := re.fullmatch(r"(name|create_time)( desc)?", order)):
                raise invalid("Only name and create_time can be ordered by.")
            field = "name" if found[1] == "name" else "createTime"
            items.sort(key=lambda item: item.get(field, ""), reverse=bool(found[2]))
        shown = [_without(item, *self.unread, *self.unlisted) for item in items]
        return page(call, self.listed_as or self._plural, shown)

    def delete(self, call: Call) -> Json:
        _require_unlocked(call)
        check_etag(call.cloud.get(call.resource), call.query.get("etag"))
        _let_go(call)
        return super().delete(call)

    def _finish(self, call: Call, body: Json) -> Json:
        _require_unlocked(call)
        siblings = call.cloud.children(f"{app_of(call.resource)}/{self._plural}")
        others = [each for each in siblings if each["name"] != body["name"]]
        if self.limit and call.method == "POST" and len(others) >= self.limit:
            raise Rejection("FAILED_PRECONDITION", f"An app has at most {self.limit} {self._plural}.")
        body = super()._finish(call, body)
        name = body.get("displayName")
        if self.unique_names and name and any(each.get("displayName") == name for each in others):
            raise Rejection("ALREADY_EXISTS", f"The app already has one named '{name}'.")
        return body


def _let_go(call: Call) -> None:
    """What is referred to is deleted only with `force`, which removes the references."""
    cloud, app = call.cloud, app_of(call.resource)

    def names_it(reference: str | Json) -> bool:
        return (
            resolve(cloud, reference if isinstance(reference, str) else reference["toolset"]) == call.resource
        )

    def in_use(holder: Json) -> Rejection:
        message = f"'{relative(call.resource)}' is still referenced by '{holder['name']}'."
        return Rejection("FAILED_PRECONDITION", message)

    for deployment in cloud.children(f"{app}/deployments"):
        if any(map(names_it, _versions_of(deployment))):
            raise in_use(deployment)
    for holder in (cloud.get(app), *cloud.children(f"{app}/agents")):
        for field in ("tools", "toolsets", "guardrails", "childAgents", "rootAgent"):
            held = holder.get(field, [])
            references = [held] if isinstance(held, str) else held
            kept = [each for each in references if not names_it(each)]
            if kept == references:
                continue
            if call.query.get("force", "").lower() != "true":
                raise in_use(holder)
            holder.update({field: kept, "etag": cloud.etag()})
            if not kept:
                del holder[field]


apps = _Apps(
    methods=APPS, permissions="ces.apps", id_parameter="appId", required=("displayName",), complete=_check_app
)
apps.serve(api)
_Parts(
    methods=f"{APPS}.agents",
    permissions="ces.agents",
    id_parameter="agentId",
    required=("displayName",),
    limit=100,
    unique_names=True,
    complete=_check_agent,
).serve(api)
tools = _Parts(
    methods=f"{APPS}.tools",
    permissions="ces.tools",
    id_parameter="toolId",
    limit=200,
    unique_names=True,
    complete=check_tool,
)
tools.serve(api)
_Parts(
    methods=f"{APPS}.toolsets",
    permissions="ces.toolsets",
    id_parameter="toolsetId",
    limit=100,
    unique_names=True,
    complete=check_toolset,
).serve(api)
_Parts(
    methods=f"{APPS}.guardrails",
    permissions="ces.guardrails",
    id_parameter="guardrailId",
    required=("displayName",),
).serve(api)
_Parts(
    methods=f"{APPS}.examples",
    permissions="ces.examples",
    id_parameter="exampleId",
    required=("displayName",),
).serve(api)
_Parts(
    methods=f"{APPS}.deployments",
    permissions="ces.deployments",
    id_parameter="deploymentId",
    required=("displayName", "channelProfile"),
    unread=("etag",),
    complete=_check_deployment,
).serve(api)
_Parts(
    methods=f"{APPS}.versions",
    permissions="ces.appVersions",
    id_parameter="appVersionId",
    limit=200,
    listed_as="appVersions",
    unlisted=("snapshot",),  # Google does not say that a list has them, so nothing may count on it
    complete=_complete_version,
).serve(api)


def security_settings(cloud: Cloud, resource: str) -> Json:
    """Those of the project and location that `resource` is in."""
    name = f"{_location_of(resource)}/securitySettings"
    return cloud.resources.get(name, {"name": relative(name)})


@api.method("projects.locations.getSecuritySettings", "ces.securitySettings.get")
def _get_settings(call: Call) -> Json:
    return security_settings(call.cloud, call.resource)


@api.method("projects.locations.updateSecuritySettings", "ces.securitySettings.update")
def _update_settings(call: Call) -> Json:
    stored = security_settings(call.cloud, call.resource)
    check_etag(stored, call.body.get("etag"))
    settings = masked(stored, call.body, call.mask or ["endpointControlPolicy"])
    for origin in settings.get("endpointControlPolicy", {}).get("allowedOrigins", ()):
        check_id(origin, r"https?://[-.\w]+(:\d+)?")
    settings |= {"etag": call.cloud.etag(), "updateTime": now()}
    call.cloud.resources[f"{call.resource}/securitySettings"] = settings
    return settings
