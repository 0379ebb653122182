"""Splits a streamed answer into JSON values as its bytes arrive."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

_JSON_TOKEN = re.compile(r'\\.?|["{}]', re.DOTALL)


def server_sent_events(chunks: Iterable[bytes]) -> Iterator[Any]:
    data: list[bytes] = []
    for line in _lines(chunks):
        if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
            data.append(line.removeprefix(b"data:"))
        elif not line and data:
            yield json.loads(b"\n".join(data))
            data = []
    if data:
        yield json.loads(b"\n".join(data))


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    line = bytearray()
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(line + end).removesuffix(b"\r")
            line.clear()
        line += rest
    yield bytes(line)


def json_objects(chunks: Iterable[bytes]) -> Iterator[Any]:
    """The objects of a JSON array, which is how Google's APIs stream; or one bare object."""
    text, scanned, start, depth, quoted = "", 0, 0, 0, False
    for piece in codecs.iterdecode(chunks, "utf-8"):
        text += piece
        for token in _JSON_TOKEN.finditer(text, scanned):
            if token[0] == "\\":
                break  # the escaped character has not arrived yet
            scanned = token.end()
            if token[0] == '"':
                quoted = not quoted
            elif token[0] == "{" and not quoted:
                start, depth = start if depth else token.start(), depth + 1
            elif token[0] == "}" and not quoted:
                depth -= 1
                if not depth:
                    yield json.loads(text[start:scanned])
        else:
            scanned = len(text)
    json.loads(text)  # a stream that was cut short must not pass for a whole one
