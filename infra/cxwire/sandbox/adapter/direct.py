"""The resource types that this version of Google's provider lacks, over plain REST."""

import json
from dataclasses import dataclass
from typing import ClassVar

from pulumi.runtime.rpc import UNKNOWN

from cxwire.errors import CxwireError, InputError
from cxwire.sandbox.adapter.resources import Live, PropertyDiff, session
from cxwire.sandbox.emulator.cloud import Json


@dataclass(frozen=True, kw_only=True)
class _Direct:
    project: str | None
    identity: ClassVar[tuple[str, ...]]
    """Arguments whose change replaces the resource."""
    settings: ClassVar[tuple[str, ...]] = ()

    def check(self, inputs: Json) -> Json:
        if strange := inputs.keys() - {*self.identity, *self.settings}:
            raise InputError(f"The sandbox does not carry the argument {', '.join(sorted(strange))}.")
        if not (inputs.get("project") or self.project):
            raise InputError("project: required field is not set")
        return {"project": self.project} | inputs

    def compare(self, old: Live, inputs: Json) -> PropertyDiff:
        changed = [key for key in (*self.identity, *self.settings) if old.outputs.get(key) != inputs.get(key)]
        return PropertyDiff(changed=changed, replacing=[key for key in changed if key in self.identity])

    def inputs_of(self, outputs: Json) -> Json:
        return {key: value for key, value in outputs.items() if key in (*self.identity, *self.settings)}


class ServiceIdentity(_Direct):
    identity = ("project", "service")

    def write(self, old: Live | None, inputs: Json, *, preview: bool) -> Live:
        name = f"projects/{inputs['project']}/services/{inputs['service']}"
        if preview:
            return Live(id=name, outputs=inputs | {"email": UNKNOWN, "member": UNKNOWN})
        url = f"https://serviceusage.googleapis.com/v1beta1/{name}:generateServiceIdentity"
        email = session().request("POST", url)["response"]["email"]
        return Live(id=name, outputs=inputs | {"email": email, "member": f"serviceAccount:{email}"})

    def read(self, old: Live) -> Live | None:
        return old if old.outputs else None

    def delete(self, old: Live) -> None:
        """Google has no way to delete a service agent."""


class RegistryService(_Direct):
    identity = ("project", "location", "serviceId")
    _FIELDS = ("displayName", "description", "agentSpec", "interfaces")
    _COMPUTED = ("name", "registryResource", "createTime", "updateTime")
    _API = "https://agentregistry.googleapis.com/v1"
    settings = (*_FIELDS, "deletionPolicy")

    def write(self, old: Live | None, inputs: Json, *, preview: bool) -> Live:
        parent = f"projects/{inputs['project']}/locations/{inputs['location']}/services"
        name = f"{parent}/{inputs['serviceId']}"
        if preview:
            computed = {key: old.outputs.get(key) if old else UNKNOWN for key in self._COMPUTED}
            return Live(id=name, outputs=inputs | computed)
        body = {key: inputs[key] for key in self._FIELDS if key in inputs}
        if "content" in body.get("agentSpec", {}):
            body["agentSpec"] = body["agentSpec"] | {"content": json.loads(body["agentSpec"]["content"])}
        if old:
            mask = ",".join(key for key in self.compare(old, inputs).changed if key in self._FIELDS)
            session().request("PATCH", f"{self._API}/{name}", body, updateMask=mask)
        else:
            session().request("POST", f"{self._API}/{parent}", body, serviceId=inputs["serviceId"])
        return self._live(name, inputs, session().get(f"{self._API}/{name}"))

    def read(self, old: Live) -> Live | None:
        found = session().find(f"{self._API}/{old.id}")
        return self._live(old.id, old.outputs, found) if found else None

    def delete(self, old: Live) -> None:
        policy = old.outputs.get("deletionPolicy")
        if policy == "PREVENT":
            raise CxwireError(f"{old.id} has the deletion policy PREVENT.")
        if policy != "ABANDON":
            session().delete(f"{self._API}/{old.id}")

    def _live(self, name: str, known: Json, found: Json) -> Live:
        outputs = {key: value for key, value in found.items() if key in (*self._FIELDS, *self._COMPUTED)}
        if "content" in (spec := outputs.get("agentSpec", {})):
            typed = known.get("agentSpec", {}).get("content", "null")
            spec["content"] = typed if json.loads(typed) == spec["content"] else json.dumps(spec["content"])
        outputs |= dict(zip(self.identity, name.split("/")[1::2], strict=True))
        return Live(id=name, outputs=outputs | {key: known[key] for key in known.keys() & {"deletionPolicy"}})


DIRECT_TYPES: dict[str, type[ServiceIdentity | RegistryService]] = {
    "gcp:projects/serviceIdentity:ServiceIdentity": ServiceIdentity,
    "gcp:agentregistry/service:Service": RegistryService,
}
