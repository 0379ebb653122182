"""Checks whether an Agent Engine holds sessions, which deleting it would lose."""

from cxwire.cloud.errors import tolerating
from cxwire.cloud.session import Session
from cxwire.errors import Problem
from cxwire.wiring import Resource


def has_sessions(session: Session, engine: Resource) -> bool:
    """Whether the engine has a session. Only names are read, since a session can hold what a user said."""
    with tolerating(404):
        listed = session.get(f"{engine.url}/sessions", pageSize=1, fields="sessions(name)")
        return bool(listed.get("sessions"))
    return False


def sessions_would_be_lost(engine: Resource, display_name: str) -> Problem:
    return Problem(
        None,
        f"This would delete the engine {display_name} ({engine.name}), with the sessions that it holds.",
        f"If you renamed its remote, keep it with `display_name: {display_name}` under `deploy`. Otherwise "
        "first deploy its entry with `hand_over: NEW_OWNER` to keep it, or with `on_destroy: delete` under "
        "`deploy` to give up the sessions.",
    )
