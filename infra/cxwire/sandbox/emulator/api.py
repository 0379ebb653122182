"""One of Google's APIs. Its discovery document gives each method's URL, parameters and body."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.cloud import Cloud, Json, project_resource
from cxwire.sandbox.emulator.discovery import Document, camel, document
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call, HttpReply, Request

Handler = Callable[[Call], Json | HttpReply]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True, kw_only=True)
class _Method:
    handler: Handler
    permission: str | None
    locked: bool


@dataclass(frozen=True, kw_only=True)
class GoogleApi:
    name: str
    versions: tuple[str, ...]
    hosts: str = ""
    """A pattern for the hosts that serve it besides NAME.googleapis.com."""
    needs_enabling: bool = True
    """False where Google looks at the caller's own project, which the sandbox does not have."""
    needs_enabling_by_payer: bool = False
    """Whether it must be enabled in the quota project, when a request names one."""
    numbered: bool = False
    """Whether the `name` fields of its replies hold the project's number."""
    canonical: Callable[[Cloud, str], str] = Cloud.canonical
    """From the name in a URL to the name that the resource is kept under."""
    _methods: dict[str, _Method] = field(default_factory=dict)
    _routes: dict[str, list[tuple[re.Pattern[str], Json, _Method]]] = field(default_factory=dict)

    @property
    def service(self) -> str:
        return f"{self.name}.googleapis.com"

    def method(self, name: str, permission: str | None, *, locked: bool = True) -> Callable[[H], H]:
        """Serve the method `name` of the discovery document, such as `projects.secrets.create`.

        A handler that calls out over loopback sets `locked=False`, and takes `cloud.lock` itself.
        """

        def register(handler: H) -> H:
            self._methods[name] = _Method(handler=handler, permission=permission, locked=locked)
            return handler

        return register

    def serves(self, request: Request) -> bool:
        return request.host == self.service or bool(re.fullmatch(self.hosts, request.host))

    def __call__(self, request: Request) -> HttpReply:
        with request.cloud.lock:
            call, method = self._admit(request)
            if method.locked:
                return self._reply(call, method)
        return self._reply(call, method)

    def _reply(self, call: Call, method: _Method) -> HttpReply:
        answer = method.handler(call)
        if isinstance(answer, HttpReply):
            return answer
        return HttpReply.of(_with_numbers(call.cloud, answer) if self.numbered else answer)

    def _admit(self, request: Request) -> tuple[Call, _Method]:
        version, name, spec, method = self.route(request)
        cloud, described = request.cloud, document(self.name, version)
        _authenticate(request)
        body = _body(request, described, spec)
        call = Call(
            **vars(request),
            version=version,
            resource=f"//{self.service}/{self.canonical(cloud, name)}",
            body=body,
            mask=_mask(request, described, spec),
        )
        if payer := request.headers.get("x-goog-user-project"):
            call.require("serviceusage.services.use", project_resource(cloud.project_id(payer)))
            if self.needs_enabling_by_payer:
                cloud.require_enabled(cloud.project_id(payer), self.service)
        if self.needs_enabling:
            cloud.require_enabled(call.project, self.service)
        if method.permission:
            call.require(method.permission)
        return call, method

    def route(self, request: Request) -> tuple[str, str, Json, _Method]:
        for version in self.versions:
            if version in request.path.split("/")[:3]:
                for pattern, spec, method in self._routes_of(version):
                    if spec["httpMethod"] == request.method and (found := pattern.fullmatch(request.path)):
                        return version, found[1], spec, method
        url = f"https://{request.host}/{request.path}"
        raise Rejection("NOT_FOUND", f"The sandbox does not serve {request.method} {url}.")

    def _routes_of(self, version: str) -> list[tuple[re.Pattern[str], Json, _Method]]:
        if version not in self._routes:
            described = document(self.name, version)
            routes = [
                (_pattern(described, version, spec), spec, self._methods[name])
                for name, spec in described.methods.items()
                if name in self._methods
            ]
            # An id may hold a colon, so paths that end in `:verb` are tried first.
            self._routes[version] = sorted(routes, key=lambda route: ":" not in route[1]["path"])
        return self._routes[version]


@dataclass(frozen=True, kw_only=True)
class Site:
    """Anything without a discovery document. Its handler gets every request as it came, unlocked."""

    hosts: str
    paths: str = ".*"
    handler: Callable[[Request], HttpReply]

    def serves(self, request: Request) -> bool:
        return bool(re.fullmatch(self.hosts, request.host) and re.fullmatch(self.paths, request.path))

    def __call__(self, request: Request) -> HttpReply:
        return self.handler(request)


def _pattern(described: Document, version: str, spec: Json) -> re.Pattern[str]:
    path = described.service_path + (spec.get("flatPath") or spec["path"])
    prefix, _, rest = path.partition(f"{version}/")
    prefix = f"(?:upload/)?{prefix}" if spec.get("supportsMediaUpload") else prefix
    end = rest.rfind("}") + 1 or len(rest)
    return re.compile(re.sub(r"\{[^}]*\}", "[^/]+", f"{prefix}{version}/({rest[:end]}){rest[end:]}"))


def _authenticate(request: Request) -> None:
    kind, _, name = (request.token or "").partition(":")
    if kind == "serviceAccount" and access.account_exists(request.cloud, name):
        account = request.cloud.resources.get(access.account_resource(request.cloud, name) or "", {})
        if not account.get("disabled"):
            return
    elif request.token == access.OWNER or kind in ("user", "group", "principal", "principalSet"):
        return
    raise Rejection("UNAUTHENTICATED", "Request had invalid authentication credentials.")


def _body(request: Request, described: Document, spec: Json) -> Json:
    known = {*spec.get("parameters", ()), *map(camel, described.parameters)}
    for parameter in request.query:
        if parameter.lstrip("$") not in known and parameter.partition(".")[0] not in known:
            raise invalid(f'Unknown name "{parameter}": Cannot bind query parameter.')
    if "request" not in spec or request.path.startswith("upload/"):
        return {}
    try:
        sent = json.loads(request.data or b"{}")
    except ValueError:
        raise invalid("Invalid JSON payload received.") from None
    if spec["request"]["$ref"].endswith("HttpBody"):  # the bytes themselves are the body
        return {}
    body: Json = described.read(sent or {}, spec["request"])
    return body


def _mask(request: Request, described: Document, spec: Json) -> tuple[str, ...]:
    paths = tuple(camel(path) for path in request.query.get("updateMask", "").split(",") if path not in "*")
    for path in paths:
        if not described.has_field(spec["request"], path.split(".")):
            raise invalid(f"Invalid update mask: no field '{path}'.")
    return paths


def _with_numbers(cloud: Cloud, value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _with_numbers(cloud, item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(cloud, item) for item in value]
    return cloud.numbered(value) if key == "name" and str(value).startswith("projects/") else value
