"""A source folder as a tar.gz that depends on nothing but the files' names and contents."""

import gzip
import io
import os
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from cxwire.errors import InputError
from cxwire.wiring import bridges

MAX_SOURCE_BYTES = 8 * 1024 * 1024
MAX_CONTEXT_BYTES = 100 * 1024 * 1024
# Google's sign-in action leaves its credentials in the workspace.
_NEVER = ("__pycache__", "gha-creds-*.json", ".git", ".cxwire")
# In a git hook these are set, and would make the folder the top of the repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_PRIVATE_KEYS = (
    # PEM, also within JSON or code. The first line alone is no key: programs that read keys have it.
    re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?!-----).){0,300}?[A-Za-z\d+/]{60}", re.S),
    re.compile(rb"\APuTTY-User-Key-File-\d"),
    # PKCS #12 with a bag of keys, then PKCS #8 and PKCS #1 in DER.
    re.compile(rb"\A\x30.*?\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01[\x01\x02]", re.S),
    re.compile(rb"\A\x30(?:\x82..|\x81.|.)\x02\x01\x00(?:\x30.\x06|\x02\x82)", re.S),
)
_Tree = dict[str, "_Tree"]


def source_archive(folder: Path) -> bytes:
    """For an engine, which gets no hidden files."""
    return _packed(_tar(folder, MAX_SOURCE_BYTES, modes=False, left_out=".*"))


def build_context(folder: Path, *, packed: bool = True) -> bytes:
    archive = _tar(folder, MAX_CONTEXT_BYTES, modes=True)
    return _packed(archive) if packed else archive


def _tar(folder: Path, limit: int, *, modes: bool, left_out: str = "") -> bytes:
    files = list(_files(folder, _ignoring(folder, left_out), _tree(folder)))
    if not files:
        raise InputError(
            f"{os.path.relpath(folder)} holds no file, apart from those that git or .gcloudignore ignores.",
            "Name a folder that is not ignored, or add its files with `git add --force`.",
        )
    buffer, total = io.BytesIO(), 0
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for path in files:
            entry, found = tarfile.TarInfo(path.relative_to(folder).as_posix()), path.stat()
            entry.size, entry.mode = found.st_size, 0o755 if modes and found.st_mode & 0o100 else 0o644
            if (total := total + entry.size) > limit:
                raise InputError(
                    f"{os.path.relpath(folder)} holds more than the limit of {limit >> 20} MiB.",
                    "Move data and build output out of the source folder.",
                )
            content = path.read_bytes()
            if any(key.search(content) for key in _PRIVATE_KEYS):
                raise InputError(
                    f"{os.path.relpath(path)} holds a private key, so its folder is not uploaded.",
                    "Move it out, or list it in the folder's .gcloudignore. A hosted agent has its own "
                    "account, and reads other keys from Secret Manager.",
                )
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _packed(archive: bytes) -> bytes:
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as compressor:
        compressor.write(archive)
    return packed.getvalue()


def _ignoring(folder: Path, also: str) -> Callable[[Path], bool]:
    """As with gcloud: what the folder's .gcloudignore lists, or else what its .gitignore does."""
    import pathspec

    def lines(name: str) -> list[str]:
        file = folder / name
        return file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else []

    listed = [
        each
        for line in lines(".gcloudignore") or lines(".gitignore")
        for each in (
            lines(Path(line.partition(":")[2].strip()).name) if line.startswith("#!include:") else [line]
        )
    ]
    try:
        ignored = pathspec.GitIgnoreSpec.from_lines([".env", ".env.*", *listed, also, *_NEVER])
    except ValueError as error:
        raise InputError(f"An ignore file of {os.path.relpath(folder)}: {error}.", "Correct it.") from None
    return lambda path: ignored.match_file(f"{path.relative_to(folder)}{'/' * path.is_dir()}")


def _files(folder: Path, ignored: Callable[[Path], bool], tree: _Tree) -> Iterator[Path]:
    for name, below in sorted(tree.items()):
        if ignored(path := folder / name) or os.path.isfile(path / "pyvenv.cfg"):
            continue
        if path.is_symlink():
            raise InputError(f"{os.path.relpath(path)} is a link.", "Copy what it points at into the folder.")
        if path.is_file():
            yield path
        elif path.is_dir() and (
            below or (path / ".git").exists()
        ):  # git lists no files of another repository
            yield from _files(path, ignored, below or _tree(path))


def _tree(folder: Path) -> _Tree:
    """All in the folder that git does not ignore."""
    # The bridge is installed with cxwire, in a virtual environment that git ignores as a whole.
    bridge = folder == bridges.SOURCE
    tree: _Tree = {}
    for path in (each.relative_to(folder) for each in folder.rglob("*")) if bridge else _listed(folder):
        below = tree
        for name in path.parts:
            below = below.setdefault(name, {})
    return tree


def _listed(folder: Path) -> list[Path]:
    """Outside a repository, an empty one stands in, so that the same .gitignore files count."""
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    done = _git(folder, *listing)
    if done.returncode and b"not a git repository" in done.stderr:
        with tempfile.TemporaryDirectory() as empty:
            _git(folder, "init", "--bare", empty)
            done = _git(folder, f"--git-dir={empty}", f"--work-tree={folder.resolve().anchor}", *listing)
    if done.returncode:
        cause = f"git could not say what it ignores in {os.path.relpath(folder)}: {os.fsdecode(done.stderr)}"
        raise InputError(cause.strip(), "Make `git status` work in that folder.")
    return [Path(os.fsdecode(name)) for name in done.stdout.split(b"\0") if name]


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    inherited = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        return subprocess.run(
            ["git", *arguments], cwd=folder, env=inherited | {"LC_ALL": "C"}, capture_output=True
        )
    except OSError as error:
        cause = f"git must say what it ignores in {os.path.relpath(folder)}, and did not start: {error}"
        raise InputError(cause, "Install git.") from None
