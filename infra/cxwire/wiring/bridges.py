"""The bridge through which an app calls a remote that does not speak A2A 1.0 over HTTP+JSON."""

import re
from pathlib import Path

from cxwire.cards.model import HTTP_JSON
from cxwire.stack.hosting import BridgeHosting
from cxwire.stack.values import Refusal
from cxwire.wiring.iam import RUN_INVOKER, Need
from cxwire.wiring.model import Bridge
from cxwire.wiring.names import digest, run_url
from cxwire.wiring.owned import Account, RunService
from cxwire.wiring.scope import Scope
from cxwire.wiring.targets import Authentication, ExpectedService, Target
from cxwire.wiring.tokens import ID_TOKEN

SOURCE = Path(__file__).parents[1] / "bridge"
_REGIONS = {"us": "us-central1", "eu": "europe-west1"}
_DEFAULT_TIMEOUT_SECONDS = 30
_MARGIN_SECONDS = 2  # the bridge gives up before CES does, so that the app hears why


def bridge_for(app_key: str, target: Target, scope: Scope) -> Bridge:
    """One serves all the apps of a project and location. Raises `Refusal` if it cannot get the credential."""
    app, remote = scope.stack.apps[app_key], scope.stack.remotes[target.name]
    stated = remote.bridge or BridgeHosting.model_construct()
    project, region = scope.project(stated.project or app.project), stated.region or _REGIONS[app.location]
    name = stated.service or _service_id(target.name)
    calls = (each.calls.get(target.name) for each in scope.stack.apps.values())
    timeout = max(int((c.timeout or str(_DEFAULT_TIMEOUT_SECONDS)).removesuffix("s")) for c in calls if c)
    path = (*target.path, "via")
    account_id = name if 6 <= len(name) <= 30 else f"{name[:23]}-{digest(name)[:6]}"
    account = Account(project, account_id, path=path, hand_over=remote.hand_over)
    assert target.card
    interface, proxied = target.card.interface, target.dialect == "gemini_enterprise"
    env = {
        "BRIDGE_URL": target.url,
        "BRIDGE_BINDING": HTTP_JSON if proxied else interface.binding,
        "BRIDGE_VERSION": "0.3" if proxied or interface.is_legacy else "1.0",
        "BRIDGE_TENANT": interface.tenant,
        "BRIDGE_TIMEOUT_SECONDS": str(max(timeout - _MARGIN_SECONDS, 1)),
        **_credential(target.auth, path),
    }
    service = RunService(
        project,
        remote=target.name,
        region=region,
        id=name,
        account=account,
        source=SOURCE,
        cpu=1,
        memory="512Mi",
        cpu_always_allocated=False,
        min_instances=stated.min_instances,
        max_instances=10,
        timeout_seconds=min(timeout + _MARGIN_SECONDS, 3600),
        env={key: value for key, value in env.items() if value},
        path=path,
        hand_over=remote.hand_over,
    )
    hop = Target(
        name=target.name,
        kind="bridge",
        label="bridge",
        path=path,
        project=project,
        url=run_url(name, scope.number(project), region),
        auth=ID_TOKEN,
        card=target.card.bridged(),
        resource=service.resource,
        expected=ExpectedService(service=service.resource, account=account.member),
        admits_own_apps=True,
        needs=(Need(service.resource, RUN_INVOKER),),
    )
    return Bridge(service=service, target=hop)


def _service_id(remote: str) -> str:
    plain = re.sub("_", "-", remote.lower())
    return (
        f"bridge-{plain}"
        if len(plain) <= 23 and plain[-1] != "-"
        else f"bridge-{plain[:16]}-{digest(remote)[:6]}"
    )


def _credential(auth: Authentication, path: tuple[str | int, ...]) -> dict[str, str]:
    if auth.anonymous:
        return {"BRIDGE_AUTH": "none"}
    match auth.config:
        case None:
            return {"BRIDGE_AUTH": "access_token"}
        case {"serviceAgentIdTokenAuthConfig": _}:
            return {"BRIDGE_AUTH": "id_token"}
        case {"apiKeyConfig": key}:
            place = "HEADER" if key["requestLocation"] == "HEADER" else "QUERY"
            version = key["apiKeySecretVersion"]
            return {
                "BRIDGE_AUTH": "api_key",
                "BRIDGE_SECRET_VERSION": version,
                f"BRIDGE_KEY_{place}": key["keyName"],
            }
        case {"oauthConfig": client}:
            return {
                "BRIDGE_AUTH": "oauth",
                "BRIDGE_SECRET_VERSION": client["clientSecretVersion"],
                "BRIDGE_CLIENT_ID": client["clientId"],
                "BRIDGE_TOKEN_URL": client["tokenEndpoint"],
                "BRIDGE_SCOPES": " ".join(client.get("scopes", ())),
            }
        case {"serviceAccountAuthConfig": account}:
            scopes = " ".join(account.get("scopes", ()))
            return {
                "BRIDGE_AUTH": "service_account",
                "BRIDGE_ACCOUNT": account["serviceAccount"],
                "BRIDGE_SCOPES": scopes,
            }
    cause = f"A bridge forwards nothing of the session's credentials, so it cannot send a {auth.label}."
    raise Refusal(cause, "Use another kind of `auth`, or `via: direct`.", path)
