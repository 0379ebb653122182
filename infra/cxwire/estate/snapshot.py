"""An `Estate` as versioned JSON, which keeps only the fields that the typed bodies list."""

import json
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from cxwire.errors import InputError
from cxwire.estate.ask import Query
from cxwire.estate.digests import digests_in
from cxwire.estate.model import Estate, Unreadable

FORMAT, VERSION = "cxwire-snapshot", 1
MAX_BYTES = 256 * 2**20

_KeptVerb = Literal["get", "list", "getIamPolicy", "getAncestry"]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    verb: _KeptVerb
    name: str
    answer: Any = None
    unreadable: Unreadable | None = None


class _Digests(BaseModel):
    digests: dict[str, dict[str, str]] | None = None


def redacted(estate: Estate) -> Estate:
    """What a snapshot keeps of it. Compare a snapshot with this, not with the estate as it was read."""
    return Estate(_kept(estate), digests_in(estate) if estate.digests is None else estate.digests)


def _kept(estate: Estate) -> dict[Query[Any], Any]:
    kept = sorted(
        query
        for query in estate.answers
        if query.verb != "testIamPermissions" and query.topic != "aiplatform sessions"
    )
    return {query: _allowed(query, estate.answers[query]) for query in kept}


def as_snapshot(estate: Estate) -> dict[str, Any]:
    """It has no time in it, so two snapshots of an unchanged estate are equal."""
    kept = redacted(estate)
    entries = [
        {"verb": query.verb, "name": query.name}
        | ({"unreadable": asdict(answer)} if isinstance(answer, Unreadable) else {"answer": answer})
        for query, answer in kept.answers.items()
    ]
    return {"format": FORMAT, "version": VERSION, "answers": entries, "digests": kept.digests}


def load_snapshot(path: Path) -> Estate:
    def refusal(cause: str, fix: str = "Take it again: `cxwire snapshot -s STACK > FILE`.") -> InputError:
        return InputError(f"{path} {cause}", fix=fix)

    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise refusal(f"is larger than {MAX_BYTES >> 20} MiB, the limit for a snapshot.")
    try:
        document = json.loads(content)  # this also reads the UTF-16 that PowerShell's `>` writes
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise refusal(f"is not a whole snapshot: it is cut short, or is not JSON{where}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise refusal("is not a snapshot of cxwire's.")
    if (version := document.get("version")) != VERSION:
        cause = f"is a snapshot of version {version!r:.20}, and this cxwire reads version {VERSION}."
        raise refusal(cause, "Upgrade cxwire, or take the snapshot again with this one.")
    try:
        entries = TypeAdapter(list[_Entry]).validate_python(document.get("answers"))
        answers = _kept(Estate({Query(e.verb, e.name): e.unreadable or e.answer for e in entries}))
        return Estate(answers, _Digests.model_validate(document).digests)
    except ValidationError as error:
        fault = error.errors()[0]
        raise refusal(
            f"is damaged at {'.'.join(map(str, fault['loc'])) or 'answers'}: {fault['msg']}."
        ) from None
    except LookupError:
        raise refusal("is damaged: something in it has no name, or one that cxwire does not know.") from None


def _allowed(query: Query[object], answer: object) -> object:
    body = query.body  # raises for a name that cxwire does not know, whatever the answer
    if isinstance(answer, Unreadable):
        return answer
    kept = _adapter(body, many=query.verb in ("list", "getAncestry")).validate_python(answer)
    return sorted(kept, key=lambda each: each["name"]) if query.verb == "list" else kept


@cache
def _adapter(body: Any, *, many: bool) -> TypeAdapter[Any]:
    return TypeAdapter(list[body] if many else body | None)
