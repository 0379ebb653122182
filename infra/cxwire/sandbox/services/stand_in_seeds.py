"""The stand-ins that answer for a stack's remotes. They are no part of the cloud, and no API shows them."""

from urllib.parse import urlsplit

from cxwire.sandbox.emulator.cloud import Cloud, Json
from cxwire.sandbox.services import fronts, secrets
from cxwire.sandbox.services.agent_stand_ins import register
from cxwire.wiring import Target, Wiring
from cxwire.wiring.targets import Authentication, ExpectedEngine, ExpectedService


def add_stand_ins(cloud: Cloud, wiring: Wiring) -> None:
    for target in (each for each in wiring.targets.values() if each.dialect == "a2a"):
        place, settings = _front(target)
        card: Json = {"name": target.name}
        if target.card:
            card = target.ces_card() | {
                "defaultInputModes": ["text/plain"],
                "defaultOutputModes": ["text/plain"],
            }
            card["supportedInterfaces"][0]["url"] = (
                target.url if "auth" in settings else "https://sandbox.invalid"
            )
        else:
            listed = {
                each
                for tool in wiring.toolsets
                if tool.remote == target.name
                for each in tool.operations or ()
            }
            settings |= {"protocol": target.speaks, "operations": sorted(listed)}
        register(cloud, place, settings | {"card": card})


def _front(target: Target) -> tuple[str, Json]:
    """What its front finds it by, and the settings that it needs."""
    url = urlsplit(target.url)
    match target.expected:
        case ExpectedService(service=service):
            return service.full_name, {"domain": f"https://{url.netloc}", "path": url.path.rstrip("/")}
        case ExpectedEngine(engine=engine, hosted=hosted):
            parent = engine.name.rsplit("/", 2)[0]
            place = fronts.hosted_engine_place(parent, hosted.display_name) if hosted else engine.full_name
            return place, {"path": target.url.rpartition(f"/reasoningEngines/{engine.id}")[2]}
    return target.url.rstrip("/"), {"path": url.path.rstrip("/"), "auth": _accepted(target.auth)}


def _accepted(auth: Authentication) -> Json:
    def secret(version: str) -> str:
        return f"//{secrets.api.service}/{version.rpartition('/versions/')[0]}"

    match auth.config:
        case {"apiKeyConfig": key}:
            place = "header" if key["requestLocation"] == "HEADER" else "query"
            named = {"header": None, "query": None, place: key["keyName"]}
            return {"kind": "api_key", "secret": secret(key["apiKeySecretVersion"]), **named}
        case {"oauthConfig": client}:
            named = {"client_id": client["clientId"], "token_url": client["tokenEndpoint"]}
            return {"kind": "oauth", "secret": secret(client["clientSecretVersion"]), **named}
        case {"serviceAccountAuthConfig": account}:
            return {"kind": "service_account", "email": account["serviceAccount"]}
        case {"bearerTokenConfig": _}:
            return {"kind": "bearer"}
    return {"kind": "none" if auth.anonymous else "id_token"}
