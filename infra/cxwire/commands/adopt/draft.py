"""A stack file with some entries added, tried before anything is written."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from cxwire.commands.adopt.editing import with_additions
from cxwire.commands.adopt.entries import Entry, File
from cxwire.commands.adopt.found import FoundApp
from cxwire.commands.adopt.keys import slug, unused
from cxwire.commands.adopt.places import NO_PROJECT, Places
from cxwire.document import read_bytes
from cxwire.estate import Estate
from cxwire.stack import Stack
from cxwire.stack.inherit import read_with_parents
from cxwire.stack.load import load_stack_file
from cxwire.wiring import Wiring, wire
from cxwire.wiring.targets import Json

_HEADER = b"# yaml-language-server: $schema=stack.schema.json\n"


@dataclass(frozen=True, kw_only=True)
class Draft:
    """The file at `path` has `content`, and holds `stack`. `app` is None if the stack has the app already."""

    path: Path
    content: bytes
    stack: Stack | None
    places: Places
    home: str
    app_key: str
    app: Json | None
    typed_keys: frozenset[str]
    """Those of the entries that are switched off too."""
    notes: list[str]

    def guesses(self, entries: Sequence[Entry]) -> list[str]:
        return [
            f"The bundle gives no id for the project `{key}`. Replace {self.places.projects[key]['id']}."
            for key in sorted(self.places.invented & self._projects(entries))
        ]

    def files(self, entries: Sequence[Entry], remark: str = "") -> dict[Path, bytes]:
        """What to write, with the stack file last. A file that is there and differs is never used."""
        files: dict[Path, bytes] = {}

        def place(key: str, file: File) -> str:
            content = file.content.encode(errors="replace")
            for number in count(1):
                name = f"{file.folder}/{key}{f'-{number}' if number > 1 else ''}{file.ending}"
                path = self.path.parent / name
                if files.get(path, read_bytes(path) if path.exists() else content) == content:
                    break
            files.update({} if path.exists() else {path: content})
            return name

        content = with_additions(self.content, self._additions(entries, place), remark)
        return files | ({} if content == self.content else {self.path: content})

    def wiring(self, entries: Sequence[Entry]) -> Wiring:
        """Raises `InputError` if the entries make no valid stack."""
        with tempfile.TemporaryDirectory() as folder:
            numbers = count()

            def place(key: str, file: File) -> str:
                path = Path(folder, str(next(numbers)), f"{key}{file.ending}")
                path.parent.mkdir()
                path.write_bytes(file.content.encode(errors="replace"))
                return str(path)

            return wire(
                load_stack_file(self.path, with_additions(self.content, self._additions(entries, place)))
            )

    def _projects(self, entries: Sequence[Entry]) -> set[str]:
        return {self.home, *(key for entry in entries for key in entry.projects)}

    def _additions(self, entries: Sequence[Entry], place: Callable[[str, File], str]) -> Json:
        def placed(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                return {name: placed(key, each) for name, each in value.items()}
            return place(key, value) if isinstance(value, File) else value

        def call(entry: Entry) -> Json:
            """Less the names that the key gives."""
            named = {("name", entry.key), ("card_name", entry.key)}
            tool = {
                name: each
                for name, each in entry.call["tool"].items()
                if not any((name, each) == n for n in named)
            }
            return {name: each for name, each in (entry.call | {"tool": tool}).items() if each}

        listed, secrets = (self.stack.projects, self.stack.secrets) if self.stack else ({}, {})
        used = self._projects(entries) - listed.keys()
        calls = {each.key: placed(each.key, call(each)) for each in entries}
        app = (self.app or {}) | ({"calls": calls} if calls else {})
        sections = {
            "projects": {
                key: {name: int(value) if name == "number" else value for name, value in entry.items()}
                for key, entry in self.places.projects.items()
                if key in used
            },
            "apps": {self.app_key: app} if app else {},
            "remotes": {each.key: placed(each.key, each.remote) for each in entries if each.remote},
            # Of two tools that differ over a secret, the first decides.
            "secrets": {
                key: each
                for entry in entries[::-1]
                for key, each in entry.secrets.items()
                if key not in secrets
            },
        }
        return {name: section for name, section in sections.items() if section}


def start_draft(path: Path, app: FoundApp, estate: Estate | None = None, stack: Stack | None = None) -> Draft:
    """`stack` is what the file holds, if that has been loaded."""
    content, estate = read_bytes(path) if path.exists() else _HEADER, estate or app.estate
    typed = read_with_parents(path, [], [], content).entries
    if not stack and typed.get("projects") and typed["projects"].value:
        stack = load_stack_file(path, content)
    listed = {
        key: each.model_dump(exclude_none=True) for key, each in (stack.projects if stack else {}).items()
    }
    places, notes = Places(estate, listed), []
    keys = frozenset(
        key for name in ("apps", "remotes", "callers") if name in typed for key in typed[name].entries
    )
    wanted = slug(app.display_name, slug(app.id or "", "app"))
    project = listed["default"]["id"] if not estate and "default" in listed else app.project
    home = places.key_of(project or NO_PROJECT) or "default"
    for key, each in (stack.apps if stack else {}).items():
        is_live_one = (each.project, each.location, each.id) == (home, app.location, app.id)
        if is_live_one if estate else each.id == app.id or wanted in (key, each.id):
            app_key, home, entry = key, each.project, None
            break
    else:
        app_key = unused(wanted, keys)
        entry = {
            "id": None if app.id == app_key else app.id,
            "project": None if home == "default" else home,
            "location": app.location or "us",
            "deployment": app.deployments[0] if len(app.deployments) == 1 else None,
            "tools": None if estate else "files",
        }
        entry = {name: value for name, value in entry.items() if value}
        if not estate:
            notes.append(
                "A bundle does not say where its app is. Check the project, `location` and `id` of "
                f"{app_key}."
            )
        if app.deployments[1:]:
            notes.append(
                f"State the `deployment` that `cxwire release` is to move: {', '.join(app.deployments)}."
            )
    return Draft(
        path=path,
        content=content,
        stack=stack,
        places=places,
        home=home,
        app_key=app_key,
        app=entry,
        typed_keys=keys,
        notes=notes,
    )
