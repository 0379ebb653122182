"""A source folder as a tar.gz that depends on nothing but the files' names and contents."""

import gzip
import io
import os
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from cxwire.errors import InputError

MAX_SOURCE_BYTES = 8 * 1024 * 1024
MAX_CONTEXT_BYTES = 100 * 1024 * 1024
# Google's sign-in action leaves its credentials in the workspace.
_NEVER = ("__pycache__", "gha-creds-*.json")


def source_archive(folder: Path) -> bytes:
    """For an engine. Hidden files, such as .env, stay behind: the archive is in Pulumi's state."""
    files = _files(folder, lambda path: path.name.startswith("."))
    return _packed(_tar(folder, files, MAX_SOURCE_BYTES, modes=False))


def build_context(folder: Path, *, packed: bool = True) -> bytes:
    """For a build. As with gcloud, what .gcloudignore lists stays behind, or else what .gitignore does."""
    import pathspec

    def lines(name: str) -> list[str]:
        return (
            (folder / name).read_text("utf-8-sig", "replace").splitlines()
            if (folder / name).is_file()
            else []
        )

    listed = [
        each
        for line in lines(".gcloudignore") or lines(".gitignore")
        for each in (
            lines(Path(line.partition(":")[2].strip()).name) if line.startswith("#!include:") else [line]
        )
    ]
    ignored = pathspec.GitIgnoreSpec.from_lines([".env", ".env.*", *listed, ".git", ".cxwire"])
    files = _files(
        folder, lambda path: ignored.match_file(f"{path.relative_to(folder)}{'/' * path.is_dir()}")
    )
    archive = _tar(folder, files, MAX_CONTEXT_BYTES, modes=True)
    return _packed(archive) if packed else archive


def _tar(folder: Path, files: Iterator[Path], limit: int, *, modes: bool) -> bytes:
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
            archive.addfile(entry, io.BytesIO(path.read_bytes()))
    return buffer.getvalue()


def _packed(archive: bytes) -> bytes:
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as compressor:
        compressor.write(archive)
    return packed.getvalue()


def _files(folder: Path, skipped: Callable[[Path], bool]) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=lambda each: each.name):
        if skipped(path) or any(map(path.match, _NEVER)) or os.path.isfile(path / "pyvenv.cfg"):
            continue
        if path.is_symlink():
            raise InputError(f"{os.path.relpath(path)} is a link.", "Copy what it points at into the folder.")
        if path.is_dir():
            yield from _files(path, skipped)
        elif path.is_file():
            yield path
