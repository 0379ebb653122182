"""Checks a remote agent's callers as its host would: Cloud Run, Agent Engine or a third party."""

import base64
import re
from urllib.parse import parse_qsl, urlencode

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.api import Site
from cxwire.sandbox.emulator.cloud import Cloud, Json, digits, project_resource
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import HttpReply, Request
from cxwire.sandbox.services import agent_stand_ins, engines, logs, run, secrets
from cxwire.sandbox.services.agent_bridges import METADATA_HOST, bridge_variables, metadata, through_bridge
from cxwire.sandbox.services.agent_stand_ins import CARD_PATH, accepted, at, serving, stand_ins
from cxwire.sandbox.services.tokens import read_id_token

# The second form leads to a route of the engine's own container.
_ENGINE = r"(projects/[^/]+/locations/([^/]+)/reasoningEngines/[^/]+)"
_ENGINE_PATH = rf"(?:v1beta1|reasoningEngines/v1)/{_ENGINE}/((?:a2a|api)/.+)"
_GOOGLE_TOKEN = rf"{access.OWNER}|(user|group|serviceAccount|principal):.*"
_NEW_KEY_PREFIX = "sandbox-new-"
_HOW_TO_GET_A_KEY = f"In the sandbox, a key that is not stored yet must start with {_NEW_KEY_PREFIX}"


def hosted_engine_place(parent: str, display_name: str) -> str:
    """The key of a hosted engine's stand-in. It uses the display name, since there is no id before `up`."""
    return f"//{engines.api.service}/{parent}/reasoningEngines?{urlencode({'named': display_name})}"


def _not_found(request: Request) -> Rejection:
    return Rejection("NOT_FOUND", f"The sandbox serves nothing at https://{request.host}/{request.path}.")


def _answer(request: Request, remotes: list[Json], path: str) -> HttpReply:
    if not (remote := serving(remotes, path)):
        raise _not_found(request)
    return agent_stand_ins.answer(request, remote, path)


def _agent_engine(request: Request) -> HttpReply:
    found, cloud = re.fullmatch(_ENGINE_PATH, request.path), request.cloud
    if not found or request.host != f"{found[2]}-{engines.api.service}":
        raise _not_found(request)
    if not re.fullmatch(_GOOGLE_TOKEN, request.token or ""):
        raise Rejection("UNAUTHENTICATED", "Request had invalid authentication credentials.")
    with cloud.lock:
        resource = f"//{engines.api.service}/{cloud.canonical(found[1])}"
        cloud.require_enabled(cloud.project_of(resource), engines.api.service)
        if payer := request.headers.get("x-goog-user-project"):
            access.require(cloud, request.token, "serviceusage.services.use", project_resource(payer))
        access.require(cloud, request.token, "aiplatform.reasoningEngines.query", resource)
        engine = cloud.get(resource)
        hosted = at(cloud, hosted_engine_place(engine["name"].rsplit("/", 2)[0], engine["displayName"]))
        remotes = at(cloud, resource) or hosted
    methods = {
        (each.get("name"), each.get("api_mode")) for each in engine.get("spec", {}).get("classMethods", ())
    }
    if (
        hosted
        and "sourceCodeSpec" in engine.get("spec", ())
        and ("on_message_send", "a2a_extension") not in methods
    ):
        raise invalid("The engine's class methods do not include A2A's on_message_send.")
    is_card = found[3] in ("a2a/card", "a2a/v1/card") or (
        found[3].startswith("api/") and found[3].endswith(CARD_PATH)
    )
    return _answer(request, remotes, CARD_PATH if is_card else found[3])


def _any_host(request: Request) -> HttpReply:
    if request.host == METADATA_HOST:
        return metadata(request)
    cloud, origin = request.cloud, f"https://{request.host}"
    with cloud.lock:
        known = stand_ins(cloud)
        remotes = [remote for url, remote in known.items() if f"{url}/".startswith(f"{origin}/")]
        domains = {key.partition(" ")[0] for key, remote in known.items() if remote.get("domain") == origin}
        services = (each for each in cloud.resources.items() if each[0].startswith(f"//{run.api.service}/"))
        hosting = next(
            (each for each in services if origin in each[1].get("urls", ()) or each[0] in domains), None
        )
        if not hosting:
            url = f"{origin}/{request.path}"
            clients = [
                auth for remote in known.values() for auth in accepted(remote) if _token_url(auth) == url
            ]
            if clients:
                return _issue_token(request, clients)
            remote = serving(remotes, request.path)
            if (
                remote
                and not url.endswith(CARD_PATH)
                and not any(_third_party_admits(request, auth) for auth in accepted(remote))
            ):
                raise _refusal(request, remote)
    return _cloud_run(request, *hosting, remotes) if hosting else _answer(request, remotes, request.path)


def _cloud_run(request: Request, resource: str, service: Json, remotes: list[Json]) -> HttpReply:
    """Its request log has what IAM refused too."""
    try:
        with request.cloud.lock:
            _admit_to_cloud_run(request, resource, service)
            remotes = remotes + at(request.cloud, resource)
        is_bridge = bridge_variables(service)
        reply = through_bridge(request, service) if is_bridge else _answer(request, remotes, request.path)
    except Rejection as refusal:
        reply = HttpReply.of(refusal.body(), refusal.code)
    with request.cloud.lock:
        logs.write_request(request, service, reply.status)
    return reply


def _admit_to_cloud_run(request: Request, resource: str, service: Json) -> None:
    if service.get("ingress", "INGRESS_TRAFFIC_ALL") != "INGRESS_TRAFFIC_ALL":
        raise Rejection("NOT_FOUND", "The service's ingress setting does not admit this request.")
    if service.get("invokerIamDisabled") or access.allowed(
        request.cloud, None, "run.routes.invoke", resource
    ):
        return
    # A person's ID token names no service, so the person's name stands for it.
    member = request.token
    if member and member != access.OWNER and not member.startswith(("user:", "group:")):
        email, audience = read_id_token(member) or ("", "")
        if audience.rstrip("/") not in (*service["urls"], *service.get("customAudiences", ())):
            raise Rejection(
                "UNAUTHENTICATED", "Cloud Run needs an ID token whose audience is the service's URL."
            )
        member = f"serviceAccount:{email}"
    access.require(request.cloud, member, "run.routes.invoke", resource)


def _refusal(request: Request, remote: Json) -> Rejection:
    message = f"{request.host} does not accept this credential."
    if any(auth["kind"] == "api_key" for auth in accepted(remote)):
        message += f" {_HOW_TO_GET_A_KEY}"
    return Rejection("UNAUTHENTICATED", message)


def _third_party_admits(request: Request, auth: Json) -> bool:
    token = request.token or ""
    match auth["kind"]:
        case "none":
            return True
        case "api_key":
            sent = (
                request.headers.get(auth["header"].lower())
                if auth["header"]
                else request.query.get(auth["query"])
            )
            return _is_valid_key(request.cloud, auth, sent)
        case "oauth":
            return token == _oauth_token(auth)
        case "service_account":
            return token == f"serviceAccount:{auth['email']}"
        case "id_token":
            return (read_id_token(token) or ("", ""))[1] == f"https://{request.host}"
    return bool(token) and not re.fullmatch(_GOOGLE_TOKEN, token) and not read_id_token(token)


def _is_valid_key(cloud: Cloud, auth: Json, sent: str | None) -> bool:
    """The third party is taken to know every enabled version of the secret, and any key just issued."""
    versions = [each for each in cloud.children(f"{auth['secret']}/versions") if each["state"] == "ENABLED"]
    keys = {cloud.hidden[f"{auth['secret']}/versions/{each['name'].rpartition('/')[2]}"] for each in versions}
    return _as_stored(sent or "") in keys or _is_just_issued(cloud, sent or "")


def _is_just_issued(cloud: Cloud, key: str) -> bool:
    """Whether the key has the prefix and no secret holds it. Once stored, it is judged like any other."""
    if not key.startswith(_NEW_KEY_PREFIX):
        return False
    stored = [value for name, value in cloud.hidden.items() if name.startswith(f"//{secrets.api.service}/")]
    return _as_stored(key) not in stored


def _as_stored(key: str) -> str:
    return base64.b64encode(key.encode()).decode()


def _token_url(auth: Json) -> str:
    return str(auth.get("token_url", "")).partition("?")[0]


def _oauth_token(auth: Json) -> str:
    return f"oauth-{digits(auth['client_id'] + auth['secret'], 20)}"


def _issue_token(request: Request, clients: list[Json]) -> HttpReply:
    form = dict(parse_qsl(request.data.decode(errors="replace")))
    for auth in clients:
        named = (form.get("grant_type"), form.get("client_id")) == ("client_credentials", auth["client_id"])
        if named and _is_valid_key(request.cloud, auth, form.get("client_secret")):
            return HttpReply.of(
                {"access_token": _oauth_token(auth), "token_type": "Bearer", "expires_in": 3600}
            )
    description = f"invalid_client. {_HOW_TO_GET_A_KEY}"
    return HttpReply.of({"error": "invalid_client", "error_description": description}, 401)


agent_engine = Site(
    hosts=engines.api.hosts, paths=".*/reasoningEngines/[^/]+/(a2a|api)/.*", handler=_agent_engine
)
any_host = Site(hosts=".*", handler=_any_host)
