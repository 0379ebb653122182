"""The files of a new project, and their renewal by a later cxwire."""

import hashlib
import json
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

from cxwire.errors import InputError, Location
from cxwire.files import json_text, write_atomically
from cxwire.stack.schema import stack_schema
from cxwire.text import quoted

RECORD = ".cxwire-init.json"

_TEMPLATES = Path(__file__).with_name("templates")
_LOCAL_COPY_HINT = "# For CI, point this at a git URL or a wheel that CI can reach.\n"
_IGNORE = ".gitignore"
_RENEWED = (".github/", "policy/", "stacks/stack.schema.json")
# What version 0.1.0 wrote. It kept no record.
_FIRST_RECORD = {
    ".github/actions/setup/action.yml": "7ac3e4991402d8d8",
    ".github/workflows/deploy.yml": "537275a2674f89c6",
    ".github/workflows/pull-request.yml": "bd5fa98e6f128e9d",
    ".github/workflows/test.yml": "913f701058244a87",
    "policy/PulumiPolicy.yaml": "deb7e186c03cfc74",
    "policy/__main__.py": "531b767d917e89d3",
    "stacks/stack.schema.json": "8af257ae0ee3abc9",
}


@dataclass(frozen=True)
class Renewal:
    """A file that is not as this cxwire writes it. `present` is None if it is missing."""

    name: str
    status: Literal["added", "renewed", "edited", "deleted"]
    present: str | None
    wanted: str

    @property
    def due(self) -> bool:
        """Whether writing it undoes nothing that the user did."""
        return self.status in ("added", "renewed")


def create_project(folder: Path, name: str | None = None, *, example: bool = True) -> list[Path]:
    """Writes nothing if any of the files is already there, except that a .gitignore is added to."""
    name = _own_name(folder) if name is None else name
    if not re.fullmatch(r"[A-Za-z][\w-]{0,59}", name, re.ASCII):
        fix = "Use up to 60 letters, digits, - and _, with a letter first."
        raise InputError(f"{quoted(name)} cannot be a project's name.", fix)
    files = _shipped() | {"requirements.txt": _requirements()}
    if not example:
        files = {
            each: text for each, text in files.items() if not each.startswith("stacks/") or each in _RENEWED
        }
    for each in ("Pulumi.yaml", "bootstrap/Pulumi.yaml"):
        files[each] = re.sub(r"(?m)^name: cxwire(.*)", rf'name: "{name}\1"', files[each])
    files[RECORD] = json_text({each: _digest(files[each]) for each in files if each.startswith(_RENEWED)})
    for each in sorted(files):
        path = folder / each
        blocked = [parent for parent in path.parents if parent.is_file()]
        if blocked or (path.exists() and each != _IGNORE):
            cause = f"{[*blocked, path][0]} already exists. Nothing was written."
            raise InputError(cause, "Name a new folder.")
    for each, text in files.items():
        if each == _IGNORE:
            text = _ignoring(_read(folder / each), text)
        _write(folder / each, text)
    return sorted(folder / each for each in files)


def renewals(root: Path, overwrite: Collection[str] = ()) -> list[Renewal]:
    """How the project differs from what `init` writes today. Files in `overwrite` count as unedited."""
    record, shipped = _record(root), _shipped()
    files = {name: text for name, text in shipped.items() if name.startswith(_RENEWED)}
    for name in set(overwrite) - files.keys():
        fix = f"Name one of: {', '.join(files)}."
        raise InputError(f"{quoted(name)} is not a file that cxwire renews.", fix)
    # A project that has removed all its workflows, or its policy, does not want new ones either.
    unwanted = tuple(p for p in _RENEWED if not any((root / n).exists() for n in files if n.startswith(p)))
    found = []
    for name, wanted in files.items():
        present = _read(root / name)
        if present is None:
            deleted = name not in overwrite and (name in record or name.startswith(unwanted))
            found.append(Renewal(name, "deleted" if deleted else "added", None, wanted))
        elif _digest(present) != _digest(wanted):
            unedited = name in overwrite or _digest(present) in (record.get(name), _FIRST_RECORD.get(name))
            found.append(Renewal(name, "renewed" if unedited else "edited", present, wanted))
    present = _read(root / _IGNORE)
    if present is not None and (wanted := _ignoring(present, shipped[_IGNORE])) != present:
        found.append(Renewal(_IGNORE, "renewed", present, wanted))
    return found


def renew(root: Path, found: Collection[Renewal]) -> None:
    """Writes the files that are due, and records all that are now as `init` writes them."""
    record, left = _record(root), {each.name for each in found if not each.due}
    for each in found:
        if each.due:
            _write(root / each.name, each.wanted)
    for name, text in _shipped().items():
        if name.startswith(_RENEWED) and name not in left:
            record[name] = _digest(text)
    _write(root / RECORD, json_text(dict(sorted(record.items()))))


def _shipped() -> dict[str, str]:
    files = {
        re.sub(r"(^|/)dot-", r"\1.", path.relative_to(_TEMPLATES).as_posix()): path.read_text("utf-8")
        for path in _TEMPLATES.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    return dict(sorted((files | {"stacks/stack.schema.json": json_text(stack_schema())}).items()))


def _own_name(folder: Path) -> str:
    """The name marks what the project owns, and many repositories have a folder of the same name."""
    words = "-".join(re.findall(r"[a-z][a-z0-9]*", folder.resolve().name.lower()))[:24].rstrip("-")
    return f"{words or 'agents'}-{secrets.token_hex(3)}"


def _record(root: Path) -> dict[str, str]:
    text = _read(root / RECORD)
    try:
        record = dict(_FIRST_RECORD) if text is None else json.loads(text.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        fix = "Restore it from git, or delete it: files that differ then count as edited."
        raise InputError("This is not the record that cxwire wrote.", fix, Location(root / RECORD))
    return record


def _digest(text: str) -> str:
    """Git and editors change line ends and add byte order marks, which are no edits."""
    plain = text.lstrip("\ufeff").replace("\r\n", "\n")
    return hashlib.sha256(plain.encode(errors="surrogateescape")).hexdigest()[:16]


def _ignoring(present: str | None, patterns: str) -> str:
    kept = present or ""
    missing = "".join(f"{line}\n" for line in patterns.splitlines() if line not in kept.splitlines())
    return kept + ("\n" if missing and kept and not kept.endswith("\n") else "") + missing


def _read(path: Path) -> str | None:
    return path.read_bytes().decode(errors="surrogateescape") if path.exists() else None


def _write(path: Path, text: str) -> None:
    if path.name == _IGNORE and (present := _read(path)) is not None:
        with path.open("a", encoding="utf-8") as kept:  # the user's own lines stay byte for byte
            kept.write(text.removeprefix(present))
    else:
        write_atomically(path, text)


def _requirements() -> str:
    """Names the copy of cxwire that is running: a bare name would fetch whatever a registry has under it."""
    installed = distribution("cxwire")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin:
        return f"cxwire=={installed.version}\n"
    url = origin["url"]
    hint = _LOCAL_COPY_HINT if url.startswith("file:") else ""
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{hint}cxwire @ {url}\n"
