"""Stands in for the Pulumi engine: it notes each resource, and answers with what its inputs imply."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from google.protobuf.json_format import MessageToDict
from pulumi.runtime.mocks import MockCallArgs, MockMonitor, MockResourceArgs, Mocks
from pulumi.runtime.proto import resource_pb2

from cxwire.policy.offline import PACKAGE, is_users
from cxwire.policy.registered import ROOT, from_wire, kind_of, package_of
from cxwire.policy.unknown import UNKNOWN
from cxwire.wiring import EngineId, ProjectNumber, SecretVersion
from cxwire.wiring.iam import account_email, service_agent_email
from cxwire.wiring.unknowns import EngineIdentity

ROOT_TYPE = "pulumi:pulumi:Stack"
_TRANSFORMS = "Only the engine runs transforms."


class Monitor(MockMonitor):
    """`defaults` are the default provider's settings. An output that is left out stays unknown."""

    def __init__(self, root: Path, defaults: dict[str, str]) -> None:
        super().__init__(_Echo())
        self.recorded: list[dict[str, Any]] = []
        self.unseen: dict[str, str] = {}
        self.repeated: str | None = None
        self.shortcut = True
        self._root, self._defaults = root, defaults
        self._providers: dict[str, dict[str, Any]] = {}

    def make_urn(self, parent: str, type_: str, name: str) -> str:
        """As the engine makes it: the types of all its ancestors count, and none of their names."""
        types = parent.split("::")[2] if parent else ROOT_TYPE
        return str(super().make_urn("", type_ if types == ROOT_TYPE else f"{types}${type_}", name))

    def RegisterResource(self, request: Any) -> Any:
        urn, kind = self.make_urn(request.parent, request.type, request.name), kind_of(request.type)
        if urn in self.resources and kind == ROOT:
            return resource_pb2.RegisterResourceResponse(urn=urn)
        properties = MessageToDict(request.object)
        properties.pop("__provider", None)
        inputs, provider = from_wire(properties)[0], self._provider(request)
        if request.type == "pulumi:providers:gcp":
            self._providers[urn] = {key: inputs.get(key) for key in ("project", "region")}
        if request.transforms or request.remote:
            why = _TRANSFORMS if request.transforms else "Its resources are made by a plugin."
            self.unseen[f"{kind} {request.name}"] = why
        package = package_of(request.type) if request.custom else ""
        self._record(
            urn,
            kind,
            request.name,
            properties=properties,
            provider=provider,
            source=self._source(request),
            package=package,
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

    def note_plain(self, token: str, lineage: str, name: str, inputs: dict[str, Any]) -> str:
        """Records a resource of cxwire's that has the default provider, and gives its URN."""
        urn, kind = str(super().make_urn("", lineage, name)), kind_of(token)
        inputs.pop("__provider", None)
        self._record(
            urn,
            kind,
            name,
            properties=inputs,
            provider=self._defaults,
            source=None,
            package=package_of(token),
        )
        self.resources[urn] = self.ResourceRegistration(urn, "", inputs)
        return urn

    def _record(self, urn: str, kind: str, name: str, **details: object) -> None:
        if urn in self.resources:
            self.repeated = self.repeated or f"{kind} {name}"
        self.recorded.append({"kind": kind, "name": name, **details})

    def made_by_user(self, file: str) -> bool | None:
        """What a frame in this file says of who made a resource; None if a frame further out must tell."""
        if file.startswith(PACKAGE) and not file.endswith(("resources.py", "shortcut.py")):
            return False
        return is_users(file, self._root) or None

    def _source(self, request: Any) -> tuple[str, int] | None:
        """The innermost line of the user's own code. What cxwire makes comes from the stack file instead."""
        for frame in request.stackTrace.frames:
            file = unquote(frame.pc.uri.removeprefix("file://"))
            if (users := self.made_by_user(file)) is not None:
                return (file, frame.pc.line) if users else None
        return None


class _Echo(Mocks):
    """For resources that the program only reads."""

    def new_resource(self, args: MockResourceArgs) -> tuple[str | None, dict[str, Any]]:
        return args.resource_id, args.inputs

    def call(self, args: MockCallArgs) -> tuple[dict[str, Any], None]:
        return {}, None


def _answer(function: str, arguments: dict[str, Any], default_project: str | None) -> dict[str, Any]:
    """For the two functions that grants are commonly built from."""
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
    def given(key: str) -> str:
        return str(inputs.get(key) or UNKNOWN)

    if kind == "serviceaccount.Account":
        email = account_email(project, given("accountId"))
        name = f"projects/{project}/serviceAccounts/{email}"
        return {"id": name, "name": name, "email": email, "member": f"serviceAccount:{email}"}
    if kind == "projects.ServiceIdentity" and given("service") == "ces.googleapis.com":
        email = service_agent_email(_number(project))
        return {"email": email, "member": f"serviceAccount:{email}"}
    if kind == "cloudrunv2.Service":
        name = f"projects/{project}/locations/{given('location')}/services/{given('name')}"
        return {"id": name, "project": project}
    if kind == "secretmanager.Secret":
        return dict.fromkeys(("id", "name"), f"projects/{project}/secrets/{given('secretId')}")
    if kind == "projects.IAMCustomRole":
        return dict.fromkeys(("id", "name"), f"projects/{project}/roles/{given('roleId')}")
    if kind == "vertex.AiReasoningEngine":
        engine = EngineId(project, given("region"), given("displayName"))
        identity = str(EngineIdentity(engine)).removeprefix("principal://")
        own = isinstance(spec := inputs.get("spec"), dict) and spec.get("identityType") == "AGENT_IDENTITY"
        return {"name": str(engine)} | ({"spec": {"effectiveIdentity": identity}} if own else {})
    if kind == "secretmanager.SecretVersion":
        return {"version": str(SecretVersion(project, re.sub(".*/", "", given("secret"))))}
    return {}
