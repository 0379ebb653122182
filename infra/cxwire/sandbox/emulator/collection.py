"""The standard methods, which most of Google's resources share."""

import copy
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Json, digits, now, relative
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call

_MAX_PAGE = 100


def operation(call: Call, response: Json) -> Json:
    """A long-running operation that has finished already."""
    location = "/".join(relative(call.resource).split("/")[:4])
    return {"name": f"{location}/operations/{call.cloud.serial()}", "done": True, "response": response}


def page(call: Call, field: str, items: Sequence[Json], default_size: int = _MAX_PAGE) -> Json:
    asked = {**call.query, **call.body}
    token, size = str(asked.get("pageToken") or 0), str(asked.get("pageSize") or 0)
    if not (token + size).isdecimal():
        raise invalid("Invalid page token or page size.")
    start = int(token)
    end = start + min(int(size) or default_size, _MAX_PAGE)
    found: Json = {field: items[start:end]} if items[start:end] else {}
    return found | ({"nextPageToken": str(end)} if end < len(items) else {})


def check_etag(stored: Json, sent: str | None) -> None:
    if sent and sent != stored.get("etag"):
        raise Rejection("ABORTED", "The etag is stale: the resource was changed concurrently.")


def check_id(given: str, pattern: str) -> None:
    if not re.fullmatch(pattern, given, re.ASCII):
        raise invalid(f"'{given}' does not match {pattern}.")


def check_sizes(body: Json, limits: dict[str, int]) -> None:
    for name, limit in limits.items():
        if len(body.get(name, "").encode()) > limit:
            raise invalid(f"The field '{name}' is longer than {limit} bytes.")


def masked(stored: Json, changes: Json, mask: Sequence[str]) -> Json:
    """A copy of `stored` with the mask's fields taken from `changes`, or cleared."""
    result = copy.deepcopy(stored)
    for path in mask:
        *parents, leaf = path.split(".")
        source, target = changes, result
        for parent in parents:
            source = source.get(parent, {})
            target = target.setdefault(parent, {}) if source else target.get(parent, {})
        if leaf in source:
            target[leaf] = source[leaf]
        else:
            target.pop(leaf, None)
    return result


@dataclass(frozen=True, kw_only=True)
class StandardMethods:
    methods: str
    """The methods' prefix in the discovery document, such as `projects.locations.services`."""
    permissions: str
    """The permissions' prefix, such as `run.services`."""
    id_parameter: str = ""
    """Without one, or without a value for it where the pattern allows none, the id is generated."""
    id_pattern: str = ".*"
    required: tuple[str, ...] = ()
    stamps: tuple[str, ...] = ("createTime", "updateTime", "etag")
    long_running: bool = False
    nested: bool = False
    """Whether the parent is itself a resource, which must exist."""
    complete: Callable[[Call, Json], None] = lambda call, body: None
    """Checks a new or changed resource before it is kept, and fills in its output fields."""

    @property
    def _plural(self) -> str:
        return self.methods.rpartition(".")[2]

    def serve(self, api: GoogleApi, verbs: str = "create get list patch delete") -> None:
        for verb in verbs.split():
            permission = f"{self.permissions}.{'update' if verb == 'patch' else verb}"
            api.method(f"{self.methods}.{verb}", permission)(getattr(self, verb))

    def create(self, call: Call) -> Json:
        given = call.query.get(self.id_parameter, "")
        check_id(given, self.id_pattern)
        resource = f"{self._collection(call)}/{given or digits(str(call.cloud.serial()), 19)}"
        body = self._finish(call, call.body | {"name": relative(resource), "createTime": now()})
        if call.cloud.hidden.pop(
            f"{resource}/supposed", None
        ):  # the sandbox guessed that it was there already
            del call.cloud.resources[resource]
        return self._answer(call, call.cloud.add(resource, body))

    def get(self, call: Call) -> Json:
        return call.cloud.get(call.resource)

    def list(self, call: Call) -> Json:
        items = call.cloud.children(self._collection(call))
        if wanted := call.query.get("filter"):
            found = re.fullmatch(r'display_?[nN]ame\s*=\s*"(.*)"', wanted)
            if not found:
                raise invalid('The sandbox filters only by display_name="...".')
            items = [item for item in items if item.get("displayName") == found[1]]
        return page(call, self._plural, items)

    def patch(self, call: Call) -> Json:
        stored = call.cloud.get(call.resource)
        check_etag(stored, call.body.get("etag"))
        changed = masked(stored, call.body, call.mask) if call.mask else call.body
        body = self._finish(call, changed | {"name": stored["name"], "createTime": stored.get("createTime")})
        call.cloud.resources[call.resource] = body
        return self._answer(call, body)

    def delete(self, call: Call) -> Json:
        check_etag(call.cloud.get(call.resource), call.query.get("etag"))
        call.cloud.remove(call.resource)
        return self._answer(call, {})

    def _collection(self, call: Call) -> str:
        if self.nested:
            call.cloud.get(call.resource)
        return f"{call.resource}/{self._plural}"

    def _finish(self, call: Call, body: Json) -> Json:
        for name in self.required:
            if name not in body:
                raise invalid(f"The field '{name}' is required.")
        created = body.pop("createTime") or now()
        stamps = {
            "createTime": created,
            "updateTime": created if call.method == "POST" else now(),
            "etag": call.cloud.etag(),
        }
        body |= {name: stamps[name] for name in self.stamps}
        self.complete(call, body)
        return body

    def _answer(self, call: Call, body: Json) -> Json:
        return operation(call, body) if self.long_running else body
