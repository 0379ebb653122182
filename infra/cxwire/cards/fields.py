"""Typed access to one object of a card, in camelCase or snake_case."""

from collections.abc import Collection, Mapping
from typing import Any

from cxwire.cards.model import Fault
from cxwire.document import KeyPath
from cxwire.text import quoted, suggestion


def _folded(key: str) -> str:
    return key.replace("_", "").lower()


class Fields:
    """One object of a card.

    A value of the wrong type is added to `faults` and read as empty, so that all faults come at once.
    """

    def __init__(self, data: Mapping[str, Any], faults: list[Fault], path: KeyPath = ()) -> None:
        self._data, self._faults, self._path = data, faults, path
        self._keys: dict[str, str] = {}
        for key in data:
            first = self._keys.setdefault(_folded(key), key)
            if data[first] != data[key]:
                self.refuse(key, f"{quoted(key)} contradicts {quoted(first)}.", "Remove one of them.")

    def refuse(self, key: str | None, cause: str, fix: str) -> None:
        self._faults.append(Fault((*self._path, key) if key else self._path, cause, fix))

    def allow_only(self, known: Collection[str]) -> None:
        for folded in self._keys.keys() - map(_folded, known):
            key = self._keys[folded]
            comma = " Quote text that contains a comma." if self._data[key] is None else ""
            self.refuse(key, f"Unknown key {quoted(key)}.", suggestion(key, known) + comma)

    def _get(self, name: str) -> tuple[str, Any]:
        key = self._keys.get(_folded(name), name)
        return key, self._data.get(key)

    def has(self, name: str) -> bool:
        return _folded(name) in self._keys

    def flag(self, name: str) -> bool:
        return self.text(name).lower() in ("true", "yes", "on")

    def text(self, name: str) -> str:
        key, value = self._get(name)
        return self._text(key, value)

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, dict | list):
            self.refuse(key, f"`{key}` must be text.", "Write it as a quoted string.")
            return ""
        # JSON can escape half a surrogate pair, which no encoder accepts.
        return "" if value is None else str(value).strip().encode(errors="replace").decode()

    def texts(self, name: str) -> tuple[str, ...]:
        key, value = self._get(name)
        items = value if isinstance(value, list) else [value]
        return tuple(filter(None, (self._text(key, item) for item in items)))

    def object(self, name: str) -> "Fields":
        key, value = self._get(name)
        return Fields(value if isinstance(value, dict) else {}, self._faults, (*self._path, key))

    def objects(self, name: str) -> list["Fields"]:
        key, value = self._get(name)
        items = [] if value is None else value
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            self.refuse(key, f"`{key}` must be a list of objects.", "Write each entry with its own keys.")
            return []
        return [Fields(item, self._faults, (*self._path, key, index)) for index, item in enumerate(items)]
