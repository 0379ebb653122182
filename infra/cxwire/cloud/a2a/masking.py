"""Takes known secrets out of what the other side says, since it may repeat them."""

import base64
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "[secret]"


class Mask:
    """Hides secrets, as they are and as a URL, JSON or base64 would spell them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {each for secret in secrets if secret for each in _spellings(secret)}
        self._spellings = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self._spellings)) or "(?!)")
        self._held = ""

    def text(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text)

    def value(self, value: Any) -> Any:
        """The same throughout a JSON value."""
        if isinstance(value, dict):
            return {self.text(key): self.value(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, int) and str(value) in self._spellings:
            return HIDDEN
        return self.text(value) if isinstance(value, str) else value

    def piece(self, piece: str, *, last: bool = False) -> str:
        """The next part of a stream. What may be the start of a secret waits for the piece after it."""
        text = self.text(self._held + piece)
        starts = range(max(len(text) - len(self._spellings[0]), 0), len(text)) if self._spellings else ()
        waiting = (at for at in starts if any(each.startswith(text[at:]) for each in self._spellings))
        cut = len(text) if last else next(waiting, len(text))
        self._held = text[cut:]
        return text[:cut]


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    escaped = json.dumps(secret)[1:-1]
    encoded = base64.b64encode(raw).decode().rstrip("=")
    return {
        secret,
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        escaped,
        escaped.replace("/", "\\/"),
        encoded,
    }
