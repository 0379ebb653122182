"""How a request leaves an app: past the allowed origins, and with its tool's credential."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests

from cxwire.sandbox.emulator.cloud import Json, relative
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services import ces
from cxwire.sandbox.services.forwarding import bounded, loopback_session
from cxwire.sandbox.services.tokens import id_token

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class ToolError(Exception):
    """A call that failed. The model would be told, and the app's caller would still get an answer.

    `status` and `body` are the remote's, if it answered. A `timeout` is CES's own.
    """

    def __init__(self, message: str, *, status: int = 0, body: str = "", timeout: bool = False) -> None:
        super().__init__(message)
        self.status, self.body, self.timeout = status, body, timeout


@dataclass(frozen=True, kw_only=True)
class ToolAnswer:
    headers: Mapping[str, str]
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


@dataclass(frozen=True, kw_only=True)
class ToolCaller:
    """The way out for one tool or toolset, in the app that `call` names."""

    call: Call
    variables: Json
    timeout: float
    session_id: str

    @classmethod
    def of(cls, call: Call, variables: Json, tool: Json, session_id: str = "") -> "ToolCaller":
        default = "60s" if tool.get("executionType") == "ASYNCHRONOUS" else "30s"
        # CES is reported to ignore an A2A tool's own timeout.
        timeout = default if "remoteAgentTool" in tool else tool.get("timeout", default)
        return cls(call=call, variables=variables, timeout=float(timeout[:-1]), session_id=session_id)

    def send(self, method: str, url: str, authentication: Json | None, **options: Any) -> ToolAnswer:
        """With no `authentication`, the request carries no credential."""
        self._check_origin(url)
        if key := (authentication or {}).get("apiKeyConfig"):
            place = "headers" if key["requestLocation"] == "HEADER" else "params"
            options[place] = options.get(place, {}) | {
                key["keyName"]: self._secret(key["apiKeySecretVersion"])
            }
        elif authentication is not None:
            bearer = {"Authorization": f"Bearer {self._token(authentication, url)}"}
            options["headers"] = options.get("headers", {}) | bearer
        return self._request(method, url, **options)

    def variable(self, reference: str) -> str:
        """Its value as text, which is empty if it is not set."""
        value = self.variables.get(reference.removeprefix("$context.variables."))
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)

    def context_value(self, expression: str) -> object:
        """What `$context.` and a path stands for; None if it is not set."""
        _, project, _, location, _, app_id = relative(self.call.resource).split("/")[:6]
        value: object = {
            "project_id": project,
            "project_number": self.call.cloud.project_number(project),
            "location": location,
            "app_id": app_id,
            "session_id": self.session_id,
            "variables": self.variables,
        }
        for key in expression.split(".")[1:]:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def service_agent(self) -> str:
        number = self.call.cloud.project_number(self.call.project)
        return f"service-{number}@gcp-sa-ces.iam.gserviceaccount.com"

    @property
    def as_service_agent(self) -> dict[str, str]:
        return {"Authorization": f"Bearer serviceAccount:{self.service_agent}"}

    def _check_origin(self, url: str) -> None:
        policy = ces.security_settings(self.call.cloud, self.call.resource).get("endpointControlPolicy", {})
        parts, allowed = urlsplit(url), policy.get("allowedOrigins", ())
        if parts.scheme != "https":
            raise ToolError(f"{url} is not an https address.")
        spellings = {f"https://{parts.hostname}", f"https://{parts.hostname}:{parts.port or 443}"}
        if policy.get("enforcementScope") == "ALWAYS" and spellings.isdisjoint(allowed):
            raise ToolError(f"https://{parts.netloc} is not among the allowed origins.")

    def _token(self, authentication: Json, url: str) -> object:
        match authentication:
            case {"serviceAccountAuthConfig": {"serviceAccount": email} as account}:
                method = (
                    f"iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{email}:generateAccessToken"
                )
                return self._ask_google("POST", method, {"scope": account.get("scopes", [_SCOPE])})[
                    "accessToken"
                ]
            case {"oauthConfig": oauth}:
                form = {
                    "grant_type": "client_credentials",
                    "client_id": oauth["clientId"],
                    "client_secret": self._secret(oauth["clientSecretVersion"]),
                    "scope": " ".join(oauth.get("scopes", ())),
                }
                return self.send("POST", oauth["tokenEndpoint"], None, data=form).json()["access_token"]
            case {"bearerTokenConfig": {"token": reference}}:
                if token := self.variable(reference):
                    return token
                name = reference.rpartition(".")[2]
                raise ToolError(f"the variable {name}, which the request needs, is not set.")
        return id_token(self.service_agent, f"https://{urlsplit(url).netloc}")

    def _secret(self, version: str) -> str:
        answer = self._ask_google("GET", f"secretmanager.googleapis.com/v1/{version}:access")
        return base64.b64decode(answer["payload"]["data"]).decode()

    def _ask_google(self, method: str, address: str, body: Json | None = None) -> Any:
        try:
            return self._request(
                method, f"https://{address}", headers=self.as_service_agent, json=body
            ).json()
        except ToolError as error:  # it is not the remote that answered
            raise ToolError(str(error)) from None

    def _request(self, method: str, url: str, **options: Any) -> ToolAnswer:
        local = f"{self.call.endpoint}/{url.removeprefix('https://')}"
        try:
            with loopback_session() as http:
                reply = http.request(
                    method, local, allow_redirects=False, stream=True, timeout=self.timeout, **options
                )
                text = b"".join(bounded(reply, self.timeout)).decode(errors="replace")
        except (requests.RequestException, ConnectionError) as error:
            late = isinstance(error, requests.Timeout)
            raise ToolError(f"no answer from {url} ({type(error).__name__}).", timeout=late) from None
        if reply.status_code >= 300:
            try:
                reason = json.loads(text)["error"]["message"]
            except (ValueError, LookupError, TypeError):
                reason = text[:200]
            raise ToolError(
                f"HTTP {reply.status_code} from {url}: {reason}", status=reply.status_code, body=text
            )
        return ToolAnswer(headers=reply.headers, text=text)
