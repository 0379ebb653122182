"""The phrases that every format shares."""

from cxwire.text import looks_like_key
from cxwire.wiring import Connection, Grant, Tool
from cxwire.wiring.iam import CES_CLIENT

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
    where = grant.resource.label
    if grant.condition:
        return f"{where}, only for {grant.condition.title.removeprefix('cxwire: ')}"
    return where + (", for all its apps" if grant.role == CES_CLIENT else "")


def grant_phrase(grant: Grant) -> str:
    return f"{grant.role} on {place(grant)}{' (manual)' if grant.manual else ''}"


def facts(connection: Connection) -> str:
    """What is called and, where CX Agent Studio takes part, in what kind of session."""
    target = connection.target
    if target.speaks != "a2a":
        return f"{target.label}, {'OpenAPI' if target.document else 'MCP'}"
    state = "stateful" if connection.stateful else "stateless"
    session = f", {state}, {count(connection.sessions, 'session')} billed" if connection.sessions else ""
    return target.label + session


def operations(tool: Tool) -> str:
    return ", ".join(tool.operations) if tool.operations else "all that the server ever offers"


ADMITTED_ANYWAY = "The service agent's own role admits it to every Cloud Run service of its project."
