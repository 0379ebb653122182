"""Stands in for the Pulumi engine: it records each resource, and returns what its inputs imply."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from google.protobuf.json_format import MessageToDict
from pulumi.runtime.mocks import MockCallArgs, MockMonitor, MockResourceArgs, Mocks
from pulumi.runtime.proto import resource_pb2

from cxwire.errors import Location
from cxwire.policy.offline import PACKAGE, is_users
from cxwire.policy.registered import ROOT, Registered, from_wire, kind_of, package_of
from cxwire.policy.unknown import UNKNOWN
from cxwire.wiring import EngineId, ProjectNumber, Resource, SecretVersion
from cxwire.wiring.iam import account_email, service_agent_member
from cxwire.wiring.unknowns import EngineIdentity
from cxwire.wiring.values import Member, ResourceName

_ROOT_TYPE = "pulumi:pulumi:Stack"
_COMPONENT_TYPE = "cxwire:index:Connections"
_TRANSFORMS = "Only the engine runs transforms."


class Monitor(MockMonitor):
    """Receives what the SDK would send to the engine. An output that it does not return stays unknown.

    `defaults` are the default provider's settings. `unseen` says what could not be followed, and why.
    `repeated` names the first resource that was registered twice.
    """

    def __init__(self, root: Path, defaults: dict[str, str]) -> None:
        super().__init__(_Echo())
        self.recorded: list[Registered] = []
        self.unseen: dict[str, str] = {}
        self.repeated: str | None = None
        self._root, self._defaults = root, defaults
        self._providers: dict[str, dict[str, Any]] = {}

    def make_urn(self, parent: str, type_: str, name: str) -> str:
        """As in the engine, a URN has the types of all ancestors. The base class keeps only the parent's."""
        types = parent.split("::")[2] if parent else _ROOT_TYPE
        return str(super().make_urn("", type_ if types == _ROOT_TYPE else f"{types}${type_}", name))

    def RegisterResource(self, request: Any) -> Any:
        urn, kind = self.make_urn(request.parent, request.type, request.name), kind_of(request.type)
        if urn in self.resources:
            if kind == ROOT:
                return resource_pb2.RegisterResourceResponse(urn=urn)
            self.repeated = self.repeated or f"{kind} {request.name}"
        (inputs, secrets), provider = from_wire(MessageToDict(request.object)), self._provider(request)
        if request.type == "pulumi:providers:gcp":
            self._providers[urn] = {key: inputs.get(key) for key in ("project", "region")}
        if request.transforms or request.remote:
            why = _TRANSFORMS if request.transforms else "Its resources are made by a plugin."
            self.unseen[f"{kind} {request.name}"] = why
        self.recorded.append(
            Registered(
                kind=kind,
                name=request.name,
                inputs=inputs,
                secrets=secrets,
                provider=provider,
                source=self._source(request),
                package=package_of(request.type) if request.custom else "",
                in_connections=_COMPONENT_TYPE in urn.split("::")[2].split("$"),
            )
        )
        outputs = _implied(kind, inputs, str(inputs.get("project") or provider.get("project") or UNKNOWN))
        outputs = {key: value for key, value in outputs.items() if UNKNOWN not in str(value)}
        reply = resource_pb2.RegisterResourceResponse(
            urn=urn, id=outputs.pop("id", ""), object=request.object
        )
        reply.object.update(outputs)
        self.resources[urn] = self.ResourceRegistration(urn, reply.id, inputs | outputs)
        return reply

    def Invoke(self, request: Any) -> Any:
        if request.tok == "pulumi:pulumi:getResource":
            return super().Invoke(request)  # type: ignore[no-untyped-call]
        function, (arguments, _) = kind_of(request.tok), from_wire(MessageToDict(request.args))
        answer = _answer(function, arguments, self._provider(request).get("project"))
        if not answer:
            self.unseen[function] = "A provider function has no answer offline."
        return resource_pb2.ResourceInvokeResponse(unknown=not answer, **{"return": answer})

    def RegisterStackTransform(self, request: Any) -> Any:
        self.unseen["the stack's transforms"] = _TRANSFORMS
        return super().RegisterStackTransform(request)  # type: ignore[no-untyped-call]

    def _provider(self, request: Any) -> dict[str, Any]:
        return self._providers.get(request.provider.rpartition("::")[0], self._defaults)

    def _source(self, request: Any) -> Location | None:
        """The innermost line of the user's code in the request's trace, for a finding to point at.

        It is None for what cxwire derives, whose findings point at the stack file.
        """
        for frame in request.stackTrace.frames:
            file = unquote(frame.pc.uri.removeprefix("file://"))
            if is_users(file, self._root):
                return Location(Path(file), frame.pc.line)
            if file.startswith(PACKAGE) and not file.endswith("resources.py"):  # users construct those too
                break
        return None


class _Echo(Mocks):
    """Answers for a resource that the program only reads, with the inputs that it gave."""

    def new_resource(self, args: MockResourceArgs) -> tuple[str | None, dict[str, Any]]:
        return args.resource_id, args.inputs

    def call(self, args: MockCallArgs) -> tuple[dict[str, Any], None]:
        return {}, None


def _answer(function: str, arguments: dict[str, Any], default_project: str | None) -> dict[str, Any]:
    """The result of a provider function. Only the two that grants are commonly built from have one."""
    if function == "organizations.getIAMPolicy":
        return {"policyData": json.dumps(arguments)}
    if function == "organizations.getProject" and (project := arguments.get("projectId") or default_project):
        rest = dict.fromkeys(("name", "orgId", "folderId", "billingAccount"), UNKNOWN)
        return {"id": f"projects/{project}", "projectId": project, "number": _number(project), **rest}
    return {}


def _number(project: str) -> str:
    """A placeholder, which the rules fill in if the stack states the number."""
    return project if project.isdigit() else str(ProjectNumber(project))


def _implied(kind: str, inputs: dict[str, Any], project: str) -> dict[str, Any]:
    """The outputs that follow from a resource's inputs."""

    def given(key: str) -> str:
        return str(inputs.get(key) or UNKNOWN)

    if kind == "serviceaccount.Account":
        email = account_email(project, given("accountId"))
        name = Resource("account", project, email).name
        return {"id": name, "name": name, "email": email, "member": Member.of_account(email)}
    if kind == "projects.ServiceIdentity" and given("service") == "ces.googleapis.com":
        member = service_agent_member(_number(project))
        return {"email": member.address, "member": member}
    if kind == "cloudrunv2.Service":
        name = Resource("run_service", project, given("name"), given("location")).name
        return {"id": name, "project": project}
    if kind == "secretmanager.Secret":
        return dict.fromkeys(("id", "name"), Resource("secret", project, given("secretId")).name)
    if kind == "projects.IAMCustomRole":
        return dict.fromkeys(("id", "name"), f"projects/{project}/roles/{given('roleId')}")
    if kind == "vertex.AiReasoningEngine":
        engine = EngineId(project, given("region"), given("displayName"))
        identity = str(EngineIdentity(engine)).removeprefix("principal://")
        own = isinstance(spec := inputs.get("spec"), dict) and spec.get("identityType") == "AGENT_IDENTITY"
        return {"name": str(engine)} | ({"spec": {"effectiveIdentity": identity}} if own else {})
    if kind == "secretmanager.SecretVersion":
        return {"version": str(SecretVersion(project, ResourceName(given("secret")).id))}
    return {}
