"""Every way out of one version of an app, whether or not anything uses it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cxwire.commands.audit.lines import ANYWHERE
from cxwire.estate import Use, Version, uses_in

_AUTH = {
    "": "default Google token",
    "apiKeyConfig": "API key",
    "oauthConfig": "OAuth",
    "bearerTokenConfig": "bearer token",
    "serviceAccountAuthConfig": "service account",
    "serviceAgentIdTokenAuthConfig": "ID token",
}
_OWN_IDENTITY = "service agent"
_STAYS_INSIDE = ("agentTool", "clientFunction", "systemTool", "widgetTool", "pythonFunction")


@dataclass(frozen=True, kw_only=True)
class Exit:
    """One destination. `credential` names the secret or the account, and `use` the tool behind it."""

    tool: str
    type: str
    url: str
    auth: str
    credential: str = ""
    variables: tuple[str, ...] = ()
    use: Use | None = field(default=None, compare=False)


def exits_of(use: Use) -> Iterator[Exit]:
    secret = use.secret_version and use.secret_version.parent
    shared: dict[str, Any] = {"tool": use.label, "credential": secret or use.account or "", "use": use}
    auth = "none" if use.type == "googleSearchTool" else _AUTH.get(use.auth, use.auth)
    for url in use.urls:
        yield Exit(type=use.type, url=url, auth=auth, variables=use.variables, **shared)
    for name in use.resources:
        own = auth if use.auth else _OWN_IDENTITY
        yield Exit(type=use.type, url=name, auth=own, variables=use.variables, **shared)
    if use.token_url:
        yield Exit(type="tokenEndpoint", url=use.token_url, auth="OAuth client secret", **shared)
    if not (use.urls or use.resources or use.type in _STAYS_INSIDE):
        where = "Google Search" if use.type == "googleSearchTool" else ANYWHERE
        yield Exit(type=use.type or "unknown type", url=where, auth=auth, variables=use.variables, **shared)


def exits_in(version: Version) -> Iterator[Exit]:
    for use in uses_in(version):
        yield from exits_of(use)
    yield from _logs(version)
    for part in ("tools", "toolsets", "agents", "guardrails"):
        for body in getattr(version, part):
            if _has_code(body):
                label = body.get("pythonFunction", {}).get("name") or body.get("displayName") or body["name"]
                yield Exit(
                    tool=label, type=f"code in {part.removesuffix('s')}", url=ANYWHERE, auth=_OWN_IDENTITY
                )


def _has_code(value: object) -> bool:
    if isinstance(value, Mapping):
        return "pythonCode" in value or "pythonFunction" in value or any(map(_has_code, value.values()))
    return isinstance(value, list) and any(map(_has_code, value))


def _logs(version: Version) -> Iterator[Exit]:
    project = version.app_name.split("/")[1]
    settings: Mapping[str, Any] = version.app.get("loggingSettings", {})
    for name, setting in settings.items():
        if bucket := setting.get("gcsBucket"):
            url = f"gs://{bucket.removeprefix('gs://')}"
        elif setting.get("enabled"):
            url = f"bigquery://{setting.get('project') or project}/{setting.get('dataset', '')}"
        elif setting.get("enableCloudLogging"):
            url = f"//logging.googleapis.com/projects/{project}"
        else:
            continue
        yield Exit(tool=name, type="log export", url=url, auth=_OWN_IDENTITY)
