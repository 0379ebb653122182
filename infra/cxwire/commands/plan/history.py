"""The project as it was at a git revision. The work tree and the index are not touched."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cxwire.errors import InputError
from cxwire.text import quoted

# A sparse checkout would leave files out, and a split index would write into the repository.
_SETTINGS = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")


@dataclass(frozen=True, kw_only=True)
class Revision:
    """An earlier commit. `root` is the project's folder in a copy of it, and `top` the work tree's top.

    `changed` holds each file of the work tree that differs from it, or is gone.
    """

    commit: str
    head: str
    root: Path
    top: Path
    changed: frozenset[Path]


@contextlib.contextmanager
def revision(root: Path, ref: str) -> Iterator[Revision]:
    """The whole revision is copied, since a stack may name files outside its project."""
    if not shutil.which("git"):
        raise InputError("--against needs git, which is not on PATH.", "Install git.")
    fix = "--against works in a git repository only."
    top = Path(_git(root, "rev-parse", "--show-toplevel", fix=fix)).resolve()
    commit = _commit(root, ref)
    with tempfile.TemporaryDirectory(prefix="cxwire-") as scratch:
        tree, index = Path(scratch, "tree").resolve(), f"{scratch}/index"
        for command in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={tree}/"]):
            _git(top, *command, GIT_INDEX_FILE=index, GIT_LFS_SKIP_SMUDGE="1")
        edits = ("--modified", "--others", "--exclude-standard", "--exclude=__pycache__/")
        names = _git(top, "ls-files", "-z", *edits, GIT_INDEX_FILE=index)
        # What is committed counts even if .gitignore names it.
        names += _git(top, "diff-index", "-z", "--cached", "--name-only", "--ignore-submodules=none", commit)
        yield Revision(
            commit=commit,
            head=_commit(root, "HEAD"),
            root=tree / root.relative_to(top),
            top=top,
            changed=frozenset(top / name for name in names.split("\0") if name),
        )


def _commit(root: Path, ref: str) -> str:
    fix = "Name a branch, a tag or a commit, such as origin/main. In a shallow clone, fetch it first."
    if not ref.startswith(("-", "^")):
        with contextlib.suppress(InputError):
            named = _git(root, "rev-parse", "--verify", ref)
            return _git(root, "rev-parse", "--verify", f"{named}^{{commit}}")
    raise InputError(f"git knows no commit {quoted(ref)}.", fix)


def _git(folder: Path, *arguments: str, fix: str = "Run `git fsck`.", **variables: str) -> str:
    done = subprocess.run(
        ["git", *_SETTINGS, *arguments], cwd=folder, env=os.environ | variables, capture_output=True
    )
    if done.returncode:
        raise InputError(f"git: {os.fsdecode(done.stderr).strip()}", fix)
    return os.fsdecode(done.stdout).removesuffix("\n")
