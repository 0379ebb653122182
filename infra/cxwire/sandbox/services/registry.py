"""Agent Registry: the services that people register, and the read-only agents derived from them."""

import json
import re
import uuid
from dataclasses import dataclass

from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Json, relative
from cxwire.sandbox.emulator.collection import StandardMethods, check_sizes, page
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call

api = GoogleApi(name="agentregistry", versions=("v1",))

_MAX_CARD_BYTES = 10 * 1024
_MAX_SKILLS = _MAX_SERVICES = 100
_SPEC_TYPES = {1: "NO_SPEC", 2: "A2A_AGENT_CARD"}  # Google's client library sends enums as numbers
_SKILL_FIELDS = ("id", "name", "description", "tags", "examples")
_SEARCHABLE = ("agentId", "name", "displayName", "description", "skills")


def _check(call: Call, service: Json) -> None:
    if service["name"].split("/")[3] in ("us", "eu"):
        raise invalid("Manual registration is not supported in multi-regions. Use a region or 'global'.")
    check_sizes(service, {"displayName": 63, "description": 2048})
    spec = service["agentSpec"]
    spec["type"] = _SPEC_TYPES.get(spec.get("type"), spec.get("type"))
    if call.method == "PATCH" and spec.get("type") != call.cloud.get(call.resource)["agentSpec"]["type"]:
        raise invalid("The field 'agentSpec.type' is immutable.")
    if call.method == "POST" and len(call.cloud.children(f"{call.resource}/services")) >= _MAX_SERVICES:
        raise Rejection("RESOURCE_EXHAUSTED", f"The quota of {_MAX_SERVICES} agents is used up.")
    if spec.get("type") == "A2A_AGENT_CARD" and "interfaces" not in service:
        _check_card(spec.get("content", {}))
    elif spec.get("type") != "NO_SPEC" or "content" in spec:
        raise invalid("A2A_AGENT_CARD takes `content` and no `interfaces`; NO_SPEC takes no `content`.")
    for other in call.cloud.children(f"//{api.service}/{service['name'].rpartition('/')[0]}"):
        if other["name"] != service["name"] and (shared := _urls(other) & _urls(service)):
            message = f"The interface URL {min(shared)} is already in use by {other['name']}."
            raise Rejection("FAILED_PRECONDITION", message)
    agent = f"agentregistry-{uuid.uuid5(uuid.NAMESPACE_URL, service['name'])}"
    service["registryResource"] = f"{service['name'].rsplit('/', 2)[0]}/agents/{agent}"


def _urls(service: Json) -> set[str]:
    described = [service, *_protocols(service.get("agentSpec", {}).get("content", {}))]
    return {interface.get("url", "") for each in described for interface in each.get("interfaces", ())}


def _check_card(card: Json) -> None:
    if len(json.dumps(card, ensure_ascii=False, separators=(",", ":")).encode()) > _MAX_CARD_BYTES:
        raise invalid("The agent card is larger than 10 KB.")
    if not {"name", "description", "version", "skills"} <= card.keys() or not _protocols(card):
        raise invalid("An agent card needs a name, a description, a version, skills and an interface.")
    if len(card["skills"]) > _MAX_SKILLS:
        raise invalid(f"An agent card has at most {_MAX_SKILLS} skills.")


def _protocols(card: Json) -> list[Json]:
    old = [card | {"protocolBinding": card.get("preferredTransport", "JSONRPC")}] if "url" in card else []
    return [
        {
            "type": "A2A_AGENT",
            "protocolVersion": each.get("protocolVersion", ""),
            "interfaces": [
                {"url": each["url"], "protocolBinding": each["protocolBinding"].replace("+", "_")}
            ],
        }
        for each in card.get("supportedInterfaces", old)
    ]


def _derived(service: Json) -> Json:
    card = service["agentSpec"].get("content", {})
    agent = {
        "name": service["registryResource"],
        "displayName": service.get("displayName", card.get("name", "")),
        "description": service.get("description", card.get("description", "")),
    }
    if not card:
        return agent | {"protocols": [{"type": "CUSTOM", "interfaces": service.get("interfaces", [])}]}
    return agent | {
        "version": card["version"],
        "protocols": _protocols(card),
        "skills": [
            {name: skill[name] for name in _SKILL_FIELDS if name in skill} for skill in card["skills"]
        ],
        "card": {"type": "A2A_AGENT_CARD", "content": card},
    }


@dataclass(frozen=True, kw_only=True)
class _Services(StandardMethods):
    def _answer(self, call: Call, body: Json) -> Json:
        """Google's client library unpacks an operation's response by its type."""
        kind = "google.cloud.agentregistry.v1.Service" if body else "google.protobuf.Empty"
        return super()._answer(call, {"@type": f"type.googleapis.com/{kind}", **body})


_Services(
    methods="projects.locations.services",
    permissions="agentregistry.services",
    id_parameter="serviceId",
    id_pattern=r"[-a-z0-9]{4,63}",
    required=("agentSpec",),
    stamps=("createTime", "updateTime"),
    long_running=True,
    complete=_check,
).serve(api)


def _agents(call: Call) -> list[Json]:
    location = "/".join(call.resource.split("/")[:7])
    registered = map(_derived, call.cloud.children(f"{location}/services"))
    return [*call.cloud.children(f"{location}/agents"), *registered]


@api.method("projects.locations.agents.list", "agentregistry.agents.list")
def _list(call: Call) -> Json:
    if "filter" in call.query:
        raise invalid("The sandbox does not filter agents; search for them.")
    return page(call, "agents", _agents(call), default_size=20)


@api.method("projects.locations.agents.get", "agentregistry.agents.get")
def _get(call: Call) -> Json:
    found = [agent for agent in _agents(call) if agent["name"] == relative(call.resource)]
    return found[0] if found else call.cloud.get(call.resource)


@api.method("projects.locations.agents.search", "agentregistry.agents.search")
def _search(call: Call) -> Json:
    terms = [term for term in call.body.get("searchString", "").split() if term != "AND"]
    patterns = [_term(term) for term in terms]
    found = [
        agent
        for agent in _agents(call)
        if all(
            pattern.search(" ".join(str(agent.get(name, "")) for name in fields))
            for fields, pattern in patterns
        )
    ]
    return page(call, "agents", found, default_size=20)


def _term(term: str) -> tuple[tuple[str, ...], re.Pattern[str]]:
    """The fields to look in, and the word to look for."""
    found = re.fullmatch(rf"(?:({'|'.join(_SEARCHABLE)})(?:\.\w+)?:)?([-\w]+)(\*?)", term)
    if not found or term in ("OR", "NOT"):
        raise invalid(f"The sandbox searches only for WORD, PREFIX* and FIELD:WORD, not for '{term}'.")
    pattern = re.compile(rf"\b{found[2]}" + ("" if found[3] else r"\b"), re.IGNORECASE)
    return (found[1],) if found[1] else _SEARCHABLE, pattern
