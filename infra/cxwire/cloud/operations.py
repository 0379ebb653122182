"""Runs the operations of an OpenAPI remote, at the stack's address."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from cxwire.cards.openapi import ApiDocument, Operation
from cxwire.cloud.a2a import CallError, Destination
from cxwire.cloud.a2a.client import access_advice
from cxwire.cloud.a2a.transport import TIMEOUT_SECONDS, Deadline, check_size, exchange
from cxwire.errors import InputError
from cxwire.text import quoted, suggestion

BODY = "body"


@dataclass(frozen=True, kw_only=True)
class Offer:
    """An operation that a remote offers. `arguments` says of each whether it is required."""

    id: str
    summary: str
    arguments: Mapping[str, bool]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What an operation answered."""

    text: str
    failed: bool = False


def offers_in(document: ApiDocument) -> list[Offer]:
    return [_offer(each) for each in document.operations.values()]


def check_arguments(offer: Offer, arguments: Mapping[str, Any]) -> None:
    check_size(arguments)
    for name in arguments.keys() - offer.arguments.keys():
        fix = suggestion(name, offer.arguments) or "It takes none."
        raise InputError(f"{offer.id} has no argument {quoted(name)}.", fix)
    if missing := [name for name, required in offer.arguments.items() if required and name not in arguments]:
        raise InputError(
            f"{offer.id} needs {', '.join(map(quoted, missing))}.", "Add `--arg NAME=VALUE` for each."
        )


class OpenApiClient:
    """A client of the API that `document` describes. The document's own servers are never called."""

    def __init__(
        self, destination: Destination, document: ApiDocument, *, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        self._destination, self._document, self._timeout = destination, document, timeout

    def offers(self) -> list[Offer]:
        return offers_in(self._document)

    def run(self, name: str, arguments: Mapping[str, Any]) -> Outcome:
        if problems := self._document.unknown([name]):
            raise InputError.of(problems)
        operation = self._document.operations[name]
        check_arguments(_offer(operation), arguments)
        given: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "header": {}, "cookie": {}}
        for each in operation.parameters:
            if each.name in arguments:
                given[each.place][each.name] = arguments[each.name]
        path = re.sub(r"\{([^}]*)\}", lambda found: _segment(given["path"][found[1]]), operation.path)
        headers = {key: _header(key, value) for key, value in given["header"].items()}
        query = {
            key: list(map(_text, value)) if isinstance(value, list) else _text(value)
            for key, value in given["query"].items()
        }
        body: dict[str, Any] = {
            "cookies": {key: _header(key, value) for key, value in given["cookie"].items()}
        }
        if operation.body_types and BODY in arguments:
            headers["Content-Type"], body["data"] = _encoded(operation, arguments[BODY])
        url, deadline = self._destination.url.rstrip("/") + path, Deadline(self._timeout)
        try:
            proof = self._destination.proof(deadline)
            with exchange(operation.method, url, proof, deadline, headers, query, **body) as answer:
                return Outcome(text=answer.mask.text(b"".join(answer.chunks).decode(errors="replace")))
        except CallError as error:
            raise error.advised(error.fix or access_advice(error, self._destination)) from None


def _offer(operation: Operation) -> Offer:
    arguments = {each.name: each.required for each in operation.parameters}
    body = {BODY: False} if operation.body_types else {}
    summary = f"{operation.method} {operation.path} {operation.summary}".strip()
    return Offer(id=operation.id, summary=summary, arguments=body | arguments)


def _text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value)


def _segment(value: object) -> str:
    if (text := _text(value)) in ("", ".", ".."):
        raise InputError(
            "A value in the path is empty or dots, which would name another operation.", "Correct it."
        )
    return quote(text, safe=",", errors="replace")


def _header(name: str, value: object) -> str:
    if not re.fullmatch(r"[ -~]*", text := _text(value).strip()):
        raise InputError(f"The value of {quoted(name)} cannot go in a header.", "Use printable ASCII only.")
    return text


def _encoded(operation: Operation, body: object) -> tuple[str, Any]:
    """A media type that the operation takes, and the body in it. Text is sent as it was typed."""
    media = next((each for each in operation.body_types if "json" in each), operation.body_types[0])
    if media == "application/x-www-form-urlencoded" and isinstance(body, dict):
        return media, {key: _text(value) for key, value in body.items()}
    return media, (body if isinstance(body, str) else json.dumps(body)).encode(errors="replace")
