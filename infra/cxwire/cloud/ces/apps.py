"""Apps that the stack creates. After that, only what the stack itself changes is written."""

from collections.abc import Callable, Iterable

from cxwire.cloud.ces.api import change, create, declared_variables, find, writable_app
from cxwire.cloud.errors import ApiError, tolerating
from cxwire.cloud.ownership import mark, marked, not_ours, owner_of
from cxwire.cloud.retry import retrying
from cxwire.cloud.session import Json, Session
from cxwire.errors import CxwireError
from cxwire.wiring.names import CES_URL
from cxwire.wiring.values import ResourceName

USE_AS_IT_IS = "Remove `create:` to use it as it is, or choose another `id`."


def create_app(session: Session, app: str, display_name: str, owner: str, model: str | None) -> None:
    """Creates the app, or takes back one that has the owner's mark. With no `model`, CES chooses."""
    live = retrying(lambda: find(session, app), when=lambda error: error.api_disabled)
    if live is None:
        name = ResourceName(app)
        body: Json = {"displayName": display_name, "description": mark(owner)}
        body |= {"modelSettings": {"model": model}} if model else {}
        if operation := create(session, f"{name.parent}/apps", body, appId=name.id):
            _finish(session, operation)
        live = retrying(lambda: session.get(f"{CES_URL}/{app}"), when=lambda error: error.code == 404)
    if (found := owner_of(live)) != owner:
        raise CxwireError.of([not_ours(app, found, owner, USE_AS_IT_IS)])


def mark_app(session: Session, app: str, owner: str) -> None:
    _edit(session, app, lambda live: {"description": marked(live.get("description", ""), owner)})


def set_model(session: Session, app: str, model: str) -> None:
    _edit(session, app, lambda live: {"modelSettings": live.get("modelSettings", {}) | {"model": model}})


def ensure_root_agent(session: Session, app: str, agent_id: str, instruction: str, *, switch: bool) -> None:
    """Creates the root agent if it is missing. An app keeps the root agent that it has, unless `switch`."""
    agent = f"{app}/agents/{agent_id}"
    if find(session, agent) is None:
        create(
            session, f"{app}/agents", {"displayName": agent_id, "instruction": instruction}, agentId=agent_id
        )
    if switch or not writable_app(session, app).get("rootAgent"):
        update_app(session, app, {"rootAgent": agent})


def update_app(session: Session, app: str, fields: Json) -> None:
    change(session, "PATCH", app, fields, updateMask=",".join(fields))


def declare_variables(session: Session, app: str, names: Iterable[str]) -> None:
    """Declares the variables that the app lacks, as strings. None is ever changed or removed."""

    def with_missing(live: Json) -> Json:
        added = [
            {"name": name, "description": "Shared with a remote agent.", "schema": {"type": "STRING"}}
            for name in sorted(set(names) - declared_variables(live))
        ]
        return {"variableDeclarations": live.get("variableDeclarations", []) + added} if added else {}

    _edit(session, app, with_missing)


def _edit(session: Session, app: str, changes: Callable[[Json], Json]) -> None:
    """Write the fields that `changes` gives for the live app. After a racing edit, start over."""

    def attempt() -> None:
        live = writable_app(session, app)
        if fields := {key: value for key, value in changes(live).items() if value != live.get(key)}:
            change(
                session, "PATCH", app, fields | {"etag": live.get("etag", "")}, updateMask=",".join(fields)
            )

    retrying(attempt, when=lambda error: error.conflict)


def delete_app(session: Session, app: str) -> None:
    with tolerating(404):
        _finish(session, change(session, "DELETE", app))


def _finish(session: Session, operation: Json) -> None:
    def poll() -> Json:
        current = operation if operation.get("done") else session.get(f"{CES_URL}/{operation['name']}")
        if not current.get("done"):
            raise ApiError(
                f"Waiting for {operation['name']}", 408, "DEADLINE_EXCEEDED", "it is still running"
            )
        return current

    if error := retrying(poll).get("error"):
        raise CxwireError(f"{operation.get('name')} failed: {error.get('message')}")
