"""Everything that the emulated cloud remembers. It is all JSON, keyed by full resource name."""

import base64
import hashlib
import json
import threading
from datetime import UTC, datetime
from typing import Any

from cxwire.sandbox.emulator.errors import Rejection

Json = dict[str, Any]
Grant = tuple[str, str, str, str | None]
"""Full resource name, role, member and the condition's expression."""

RESOURCE_MANAGER = "//cloudresourcemanager.googleapis.com"


def project_resource(project: str) -> str:
    return f"{RESOURCE_MANAGER}/projects/{project}"


def service_resource(project: str, service: str) -> str:
    return f"//serviceusage.googleapis.com/projects/{project}/services/{service}"


def relative(resource: str) -> str:
    """`//SERVICE/projects/P/...` without its service."""
    return resource.split("/", 3)[3]


def digits(text: str, length: int) -> str:
    """A made-up number that is the same for the same text."""
    lowest = 10 ** (length - 1)
    return str(lowest + int.from_bytes(hashlib.sha256(text.encode()).digest()) % (8 * lowest))


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Cloud:
    """Names hold project ids, never numbers. Hold `lock` while the server may be running."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.resources: dict[str, Json] = {}
        self.policies: dict[str, Json] = {}
        self.hidden: dict[str, Any] = {}
        """What no `get` returns, such as a secret's payload."""
        self.served: dict[str, str] = {}
        """The loopback URL that answers for a remote, by the remote's key. Not saved."""
        self._serial = 0

    def snapshot(self) -> str:
        with self.lock:
            return json.dumps([self.resources, self.policies, self.hidden, self._serial])

    def restore(self, snapshot: str) -> None:
        with self.lock:
            self.resources, self.policies, self.hidden, self._serial = json.loads(snapshot)

    def serial(self) -> int:
        self._serial += 1
        return self._serial

    def etag(self) -> str:
        return base64.b64encode(f"{self.serial():09}".encode()).decode()

    def get(self, resource: str) -> Json:
        if resource not in self.resources:
            raise Rejection("NOT_FOUND", f"Resource '{relative(resource)}' was not found.")
        return self.resources[resource]

    def add(self, resource: str, body: Json) -> Json:
        if resource in self.resources:
            raise Rejection("ALREADY_EXISTS", f"Resource '{relative(resource)}' already exists.")
        self.resources[resource] = {"name": relative(resource), **body}
        return self.resources[resource]

    def remove(self, resource: str) -> None:
        """The resource goes, and with it its children and their policies."""
        for table in (self.resources, self.policies, self.hidden):
            for name in [name for name in table if f"{name}/".startswith(f"{resource}/")]:
                del table[name]

    def children(self, collection: str) -> list[Json]:
        return [body for name, body in self.resources.items() if name.rpartition("/")[0] == collection]

    def first_time(self, resource: str) -> bool:
        """Whether to seed `resource`: true once, and never for one that was made through an API."""
        seen = f"seeded {resource}" in self.hidden
        self.hidden[f"seeded {resource}"] = True
        return not seen and resource not in self.resources

    def add_project(self, project: str, number: str | None = None) -> None:
        if project_resource(project) not in self.resources:
            if not number or f"project number {number}" in self.hidden:
                number = digits(project, 12)
            body = {"name": f"projects/{number}", "projectId": project, "state": "ACTIVE"}
            self.add(project_resource(project), body | {"displayName": project, "createTime": now()})
            self.hidden[f"project number {number}"] = project

    def add_ancestors(self, project: str, *ancestors: str) -> None:
        """Put a project below `folders/N`, and so on up to `organizations/N`."""
        child = self.get(project_resource(project))
        for name in ancestors:
            child["parent"] = name
            body = {"name": name, "displayName": name.replace("/", "-"), "state": "ACTIVE"}
            child = self.resources.setdefault(f"{RESOURCE_MANAGER}/{name}", body)

    def ancestors(self, resource: str) -> list[str]:
        """The full names of the project, folders and organization that hold it or are it, nearest first."""
        kind, number = relative(resource).split("/")[:2]
        above = kind in ("folders", "organizations")
        found = [
            f"{RESOURCE_MANAGER}/{kind}/{number}" if above else project_resource(self.project_of(resource))
        ]
        while parent := self.resources.get(found[-1], {}).get("parent"):
            found.append(f"{RESOURCE_MANAGER}/{parent}")
        return found

    def project_id(self, id_or_number: str) -> str:
        project: str = self.hidden.get(f"project number {id_or_number}", id_or_number)
        if project_resource(project) not in self.resources:  # Google does not say which projects exist
            raise Rejection("PERMISSION_DENIED", f"Permission denied on resource project {id_or_number}.")
        return project

    def project_number(self, project: str) -> str:
        return str(self.resources[project_resource(self.project_id(project))]["name"]).split("/")[1]

    def project_of(self, resource: str) -> str:
        project = relative(resource).split("/")[1]
        if project == "_":  # a bucket, or an object in one
            return self.project_id(self.get("/".join(resource.split("/")[:7]))["projectNumber"])
        return project

    def canonical(self, name: str) -> str:
        """`projects/ID_OR_NUMBER/...` with the project's id. A name outside any project stays."""
        if not name.startswith("projects/"):
            return name
        kind, project, *rest = name.split("/")
        return "/".join([kind, self.project_id(project), *rest])

    def numbered(self, name: str) -> str:
        """`projects/ID_OR_NUMBER/...` with the project's number."""
        kind, project, *rest = name.split("/")
        return "/".join([kind, self.project_number(project), *rest])

    def enable(self, project: str, service: str) -> None:
        self.resources[service_resource(project, service)] = {
            "name": f"projects/{self.project_number(project)}/services/{service}",
            "parent": f"projects/{self.project_number(project)}",
            "config": {"name": service},
            "state": "ENABLED",
        }

    def require_enabled(self, project: str, service: str) -> None:
        if service_resource(project, service) not in self.resources:
            message = f"{service} has not been used in project {project} before or it is disabled."
            consumer = f"projects/{self.project_number(project)}"
            raise Rejection(
                "PERMISSION_DENIED", message, "SERVICE_DISABLED", service=service, consumer=consumer
            )

    def grants(self) -> set[Grant]:
        with self.lock:
            return {
                (resource, binding["role"], member, binding.get("condition", {}).get("expression"))
                for resource, policy in self.policies.items()
                for binding in policy["bindings"]
                for member in binding["members"]
            }
