"""Finds the outside calls in a conversation's spans, and keeps of each only what may be shown."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from cxwire.traffic import causes
from cxwire.traffic.causes import Cause

Json = Mapping[str, Any]

_TOOL, _ASYNC_TOOL = "Tool", "Async Tool"
_PENDING = {"result": "pending"}
# The types for A2A and MCP are not published, so a call counts as outside unless its type is one of these.
_INSIDE = re.compile(r"python|transfer|client|system|widget|datastore|search|end.?session|^agenttool", re.I)
_NAME = re.compile(r"[^\x00-\x1f\x7f{}<>]{1,256}")


class Call(NamedTuple):
    """`began` is set for one that failed. `milliseconds` is None if it has not ended."""

    name: str
    milliseconds: float | None
    cause: Cause | None
    began: datetime | None


class Conversation(NamedTuple):
    """`traced` is false if it had turns, and none came with spans."""

    name: str
    version: str
    began: datetime
    traced: bool
    calls: list[Call]


def conversation_of(body: Json) -> Conversation:
    """Raises `ValueError` for anything that is not a conversation. That error never quotes it."""
    try:
        turns = body.get("turns") or ()
        roots = [turn["rootSpan"] for turn in turns if turn.get("rootSpan")]
        began = _time(body.get("startTime") or roots[0]["startTime"])
        return Conversation(
            name=body["name"] + "",
            version=(body.get("appVersion") or "").rpartition("/")[2],
            began=began,
            traced=bool(roots) or not (turns or body.get("turnCount") or body.get("messages")),
            calls=_calls_in(roots, began),
        )
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError from None


def _calls_in(roots: list[Json], began: datetime) -> list[Call]:
    """A call from a Python tool or a callback is a child of that span, and appears nowhere else."""
    calls: list[Call] = []
    pending: dict[tuple[str, str | None], int] = {}
    waiting = roots[::-1]
    while waiting:
        span = waiting.pop()
        if children := span.get("childSpans"):
            waiting += children[::-1]
        if (kind := span.get("name")) != _TOOL and kind != _ASYNC_TOOL:
            continue
        about = span.get("attributes") or {}
        if not (name := _outside_name(about.get("display name") or about.get("name"), about.get("type"))):
            continue
        is_pending = about.get("response") == _PENDING and "error" not in about
        cause = None if is_pending else _cause(about)
        at = cause and (_time(span["startTime"]) if "startTime" in span else began)
        call = Call(name, None if is_pending else _milliseconds(span), cause, at)
        # An asynchronous call has two spans with one id: a pending one, and later its result.
        key = name, about.get("tool call id")
        if key in pending and (kind == _ASYNC_TOOL or not is_pending):
            calls[pending[key] if is_pending else pending.pop(key)] = call
            continue
        if key[1] and (is_pending or kind == _ASYNC_TOOL):
            pending[key] = len(calls)
        calls.append(call)
    return calls


@lru_cache(1024)
def _outside_name(name: str | None, kind: str | None) -> str | None:
    if _INSIDE.search(kind or "") or name == "end_session":
        return None
    return name if name and _NAME.fullmatch(name) else "(unnamed)"


def _cause(about: Json) -> Cause | None:
    """A span has no status, and a turn succeeds though its call failed."""
    response = given if isinstance(given := about.get("response"), dict) else {}
    code = response.get("errorCode")
    if "error" in about or (code and response.get("status") == "error"):
        return causes.of_error(str(about.get("error") or response.get("error")), str(code or ""))
    if about.get("type") == "OpenApiTool":  # its answer is the service's own, and may have any field
        return None
    match response.get("output") or response.get("result") or response:
        case {"isError": True} as result:
            return causes.of_tool_error(str(result.get("content")))
        case {"task": {"status": {"state": state}}}:
            return causes.of_task(state)
    return None


def _milliseconds(span: Json) -> float | None:
    if "duration" in span:
        seconds = float(span["duration"].removesuffix("s"))
    elif "startTime" in span and "endTime" in span:
        seconds = (_time(span["endTime"]) - _time(span["startTime"])).total_seconds()
    else:
        return None
    return 1000 * seconds if 0 <= seconds < 1e9 else None


def _time(text: str) -> datetime:
    found = datetime.fromisoformat(text)
    return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
