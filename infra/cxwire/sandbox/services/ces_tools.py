"""What CX Agent Studio requires of a tool or a toolset, as its discovery document describes it."""

import re

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.collection import check_id
from cxwire.sandbox.emulator.errors import invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services.ces_openapi import operations
from cxwire.sandbox.services.iam import require_act_as

_VARIABLE = r"\$context\.variables\.[\w.]+"
_DIRECTORY_SERVICE = r"projects/[^/]+/locations/[^/]+/namespaces/[^/]+/services/[^/]+"
_SECRET_VERSION = r"projects/[^/]+/secrets/[^/]+/versions/[^/]+"
_AUTHENTICATION_FIELDS = {
    "serviceAgentIdTokenAuthConfig": {},
    "serviceAccountAuthConfig": {"serviceAccount": r"\S+@\S+"},
    "apiKeyConfig": {
        "keyName": ".+",
        "apiKeySecretVersion": _SECRET_VERSION,
        "requestLocation": "HEADER|QUERY_STRING",
    },
    "oauthConfig": {
        "oauthGrantType": "CLIENT_CREDENTIAL",
        "clientId": ".+",
        "clientSecretVersion": _SECRET_VERSION,
        "tokenEndpoint": r"https://\S+",
    },
    "bearerTokenConfig": {"token": _VARIABLE},
}


def require_fields(message: Json, where: str, names: str) -> None:
    for name in names.split():
        if name not in message:
            raise invalid(f"The field '{where}.{name}' is required.")


def check_tool(call: Call, tool: Json) -> None:
    kind, settings = _checked_kind(call, tool, ("Tool", "Function"))
    name = settings.get("name")
    if kind == "remoteAgentTool":
        require_fields(settings, kind, "name description agentCard")
        _check_card(settings["agentCard"])
    elif kind == "openApiTool":
        found = operations(settings.get("openApiSchema", ""))
        if len(found) != 1:
            raise invalid("The schema of an OpenAPI tool must have exactly one operation.")
        name = name or next(iter(found))
    elif kind == "mcpTool":
        raise invalid("An MCP tool cannot be written. It is managed by its toolset.")
    elif function := re.search(r"^def (\w+)", settings.get("pythonCode", ""), re.MULTILINE):
        name = name or function[1]
    tool["displayName"] = name or tool["name"].rpartition("/")[2]


def check_toolset(call: Call, toolset: Json) -> None:
    kind, settings = _checked_kind(call, toolset, ("Toolset",))
    if kind == "openApiToolset":
        operations(settings.get("openApiSchema", ""))
    elif kind == "mcpToolset":
        require_fields(settings, kind, "serverAddress")
        check_id(settings["serverAddress"], r"https://\S+")
        for value in settings.get("customHeaders", {}).values():
            check_id(value, _VARIABLE)
        for override in settings.get("toolOverrides", ()):
            require_fields(override, "toolOverrides", "tool")


def _checked_kind(call: Call, body: Json, endings: tuple[str, ...]) -> tuple[str, Json]:
    """The one field that gives a tool or a toolset its type, and its value."""
    kinds = [name for name in body if name.endswith(endings)]
    if len(kinds) != 1:
        raise invalid(f"A {endings[0].lower()} must be of exactly one type.")
    settings = body[kinds[0]]
    check_id(body.get("timeout", "30s"), r"\d+(\.\d{1,9})?s")
    _check_authentication(call, settings.get("apiAuthentication", {}))
    for certificate in settings.get("tlsConfig", {}).get("caCerts", ()):
        require_fields(certificate, "tlsConfig.caCerts", "displayName cert")
        check_id(certificate["cert"], r"[-+/\w]+={0,2}")
    if (directory := settings.get("serviceDirectoryConfig")) is not None:
        check_id(directory.get("service", ""), _DIRECTORY_SERVICE)
    return kinds[0], settings


def _check_card(card: Json) -> None:
    require_fields(card, "agentCard", "name description version supportedInterfaces skills")
    for interface in card["supportedInterfaces"]:
        require_fields(interface, "agentCard.supportedInterfaces", "url protocolBinding protocolVersion")
        check_id(interface["url"], r"https://\S+")
    for skill in card["skills"]:
        require_fields(skill, "agentCard.skills", "id name description tags")


def _check_authentication(call: Call, authentication: Json) -> None:
    if len(authentication) > 1:
        raise invalid("apiAuthentication takes only one of its fields.")
    for kind, config in authentication.items():
        require_fields(config, kind, " ".join(_AUTHENTICATION_FIELDS[kind]))
        for name, pattern in _AUTHENTICATION_FIELDS[kind].items():
            check_id(str(config[name]), pattern)
        if "serviceAccount" in config:
            require_act_as(call, config["serviceAccount"])
