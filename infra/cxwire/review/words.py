"""The phrases that every format shares."""

from cxwire.text import looks_like_key
from cxwire.wiring import Connection, Grant

KINDS = {
    "app": "CX Agent Studio app",
    "ces_app": "CX Agent Studio app",
    "cloud_run": "Cloud Run",
    "agent_engine": "Agent Engine",
    "external": "third party",
    "gemini_enterprise": "Gemini Enterprise",
}
_RESOURCES = {
    "project": "project {0.project}",
    "run_service": "service {0.project}/{0.location}/{0.id}",
    "engine": "engine {0.project}/{0.location}/{0.id}",
    "secret": "secret {0.project}/{0.id}",
    "account": "account {0.id}",
}
_LONGEST_VALUE = 600


def cut(text: str) -> str:
    left_out = len(text) - _LONGEST_VALUE
    return f"{text[:_LONGEST_VALUE]}... ({left_out:,} more characters)" if left_out > 0 else text


def shown_value(text: str) -> str:
    return "(not shown: it looks like a key)" if looks_like_key(text) else cut(text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def place(grant: Grant) -> str:
    """Where a grant holds."""
    where = _RESOURCES[grant.resource.kind].format(grant.resource)
    if grant.condition:
        return f"{where}, only for {grant.condition.title.removeprefix('cxwire: ')}"
    return where + (", for all its apps" if grant.role == "roles/ces.client" else "")


def grant_phrase(grant: Grant) -> str:
    return f"{grant.role} on {place(grant)}{' (manual)' if grant.manual else ''}"


def session(connection: Connection) -> str:
    """Empty where CX Agent Studio takes no part in the call."""
    if not connection.sessions:
        return ""
    state = "stateful" if connection.stateful else "stateless"
    return f"{state}, {count(connection.sessions, 'session')} billed"
