"""The changed files that can alter what is deployed or checked. Nothing is run to find them."""

import contextlib
import re
from collections.abc import Collection
from pathlib import Path

from cxwire.commands.plan.history import Revision
from cxwire.errors import InputError
from cxwire.policy.settings import program_of

_FOR_PEOPLE = re.compile(
    r".*\.(md|rst|adoc|png|jpe?g|gif|svg|pdf)|LICEN[CS]E|NOTICE|\.gitignore|\.editorconfig|stack\.schema\.json",
    re.IGNORECASE | re.DOTALL,
)


def program_folder(root: Path) -> Path:
    with contextlib.suppress(InputError):  # a broken Pulumi.yaml is told where the program is run
        if main := program_of(root):
            return (main if main.is_dir() else main.parent).resolve()
    return root


def uncompared(
    root: Path, earlier: Revision, compared: Collection[Path], opened: Collection[Path]
) -> list[Path]:
    """A file is named unless it is known to be harmless.

    `compared` are the stack files and what they name; `opened` those that the program was seen to read.
    """
    code = {root / "policy", root / "bootstrap", program_folder(root)} - {root}

    def matters(path: Path) -> bool:
        if path in compared:
            return False
        if path in opened or any(map(path.is_relative_to, code)):
            return True
        near = any(map(path.is_relative_to, (root, earlier.top / ".github"))) or path.parent in root.parents
        return near and not _FOR_PEOPLE.fullmatch(path.name)

    return sorted(filter(matters, earlier.changed))
