"""Requests to CES, paced to stay inside its quota."""

from __future__ import annotations

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cxwire.errors import CxwireError
from cxwire.wiring.names import CES_API, CES_URL
from cxwire.wiring.values import ResourceName

if TYPE_CHECKING:
    from cxwire.cloud.session import Json, Session

# CES allows 200 changes and 600 reads a minute for a project and location. The rest is left to others.
_PER_MINUTE = {"change": 180, "read": 540}
_sent: dict[tuple[str, ...], deque[float]] = defaultdict(deque)
_lock = threading.Lock()


def _wait_for_quota(kind: str, name: str) -> None:
    with _lock:
        slots = _sent[kind, (parts := ResourceName(name)).project, parts.location]
        now = time.monotonic()
        slot = max(now, slots.popleft() + 60) if len(slots) == _PER_MINUTE[kind] else now
        slots.append(slot)
    time.sleep(slot - now)


def find(session: Session, name: str, *, version: str = "v1") -> Json | None:
    _wait_for_quota("read", name)
    return session.find(f"https://{CES_API}/{version}/{name}")


def pages(
    session: Session, parent: str, collection: str, *, version: str = "v1", **params: str
) -> Iterator[Json]:
    url = f"https://{CES_API}/{version}/{parent}/{collection}"
    return session.pages(url, collection, lambda: _wait_for_quota("read", parent), **params)


def change(session: Session, method: str, name: str, body: Json | None = None, **params: str) -> Json:
    _wait_for_quota("change", name)
    return session.request(method, f"{CES_URL}/{name}", body, **params)


def create(session: Session, collection: str, body: Json, **params: str) -> Json | None:
    """The reply to a creation, or None if the id is taken."""
    _wait_for_quota("change", collection)
    return session.create(f"{CES_URL}/{collection}", body, **params)


def declared_variables(app: Json) -> set[str]:
    """The app's own, and those that CES gives every app, such as `current_date`."""
    kinds = ("variableDeclarations", "predefinedVariableDeclarations")
    return {each["name"] for kind in kinds for each in app.get(kind, ())}


def last_segment(name: str) -> str:
    """CES may name the project by id or by number, so things in one app are compared by their own ids."""
    return ResourceName(name).id


def writable_app(session: Session, app: str) -> Json:
    found = find(session, app)
    if found is None:
        raise CxwireError(
            f"The app {app} does not exist.",
            "Correct its `id`, `location` and `project`, or add `create: true` to have it made.",
        )
    if found.get("locked"):
        raise CxwireError(f"The app {app} is locked.", "Unlock it in its settings in the console.")
    return found
