"""IAM Credentials. An access token is the member's name; an ID token is an unsigned JWT."""

import base64
import json
import time
from datetime import UTC, datetime, timedelta

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.api import GoogleApi, Site
from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call, HttpReply, Request
from cxwire.sandbox.services.iam import canonical

api = GoogleApi(
    name="iamcredentials",
    versions=("v1",),
    needs_enabling=False,
    needs_enabling_by_payer=True,
    canonical=canonical,
)

_LIFETIME = timedelta(hours=1)
_SIGNATURE = "c2FuZGJveA"


def id_token(email: str, audience: str) -> str:
    expiry = int(time.time() + _LIFETIME.total_seconds())
    parts = ({"alg": "none", "typ": "JWT"}, {"aud": audience, "email": email, "exp": expiry})
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
    return ".".join([*encoded, _SIGNATURE])


def read_id_token(token: str) -> tuple[str, str] | None:
    """The address and the audience, or None if `token` is not one of the sandbox's ID tokens."""
    try:
        _, payload, signature = token.split(".")
        claims = json.loads(base64.urlsafe_b64decode(f"{payload}=="))
        return (claims["email"], claims["aud"]) if signature == _SIGNATURE else None
    except (ValueError, KeyError, TypeError):
        return None


@api.method("projects.serviceAccounts.generateAccessToken", None)
def _access_token(call: Call) -> Json:
    email = _impersonated(call, "iam.serviceAccounts.getAccessToken", "scope")
    expiry = (datetime.now(UTC) + _LIFETIME).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"accessToken": f"serviceAccount:{email}", "expireTime": expiry}


@api.method("projects.serviceAccounts.generateIdToken", None)
def _id_token(call: Call) -> Json:
    email = _impersonated(call, "iam.serviceAccounts.getOpenIdToken", "audience")
    return {"token": id_token(email, call.body["audience"])}


def _impersonated(call: Call, permission: str, required: str) -> str:
    resource = call.resource.replace("//iamcredentials.", "//iam.")
    caller = call.token
    for name in call.body.get("delegates", ()):
        delegate = f"//iam.googleapis.com/{canonical(call.cloud, name)}"
        access.require(call.cloud, caller, "iam.serviceAccounts.implicitDelegation", delegate)
        caller = f"serviceAccount:{_enabled(call, delegate)}"
    access.require(call.cloud, caller, permission, resource)
    if "/projects/-/" not in call.path:
        raise invalid("The account must be named as projects/-/serviceAccounts/EMAIL.")
    if required not in call.body:
        raise invalid(f"The field '{required}' is required.")
    return _enabled(call, resource)


def _enabled(call: Call, resource: str) -> str:
    account = call.cloud.get(resource)
    if account.get("disabled"):
        raise Rejection("FAILED_PRECONDITION", "The service account is disabled.")
    return str(account["email"])


def _token_info(request: Request) -> HttpReply:
    kind, _, email = (request.token or "").partition(":")
    return HttpReply.of({"email": email} if kind in ("user", "serviceAccount") else {})


info = Site(hosts=r"oauth2\.googleapis\.com", paths="tokeninfo", handler=_token_info)
