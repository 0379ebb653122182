"""The files of an exported app, from a folder or a zip. Nothing is unpacked to the disk."""

import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

from cxwire.document import MAX_BYTES, read_bytes
from cxwire.errors import InputError
from cxwire.text import quoted

MAX_FILES, MAX_UNPACKED = 20_000, 128 * 2**20
APP_FILES = ("app.json", "app.yaml", "app.yml")
_EXPORT_AGAIN = "Export the app again."

Files = dict[str, Callable[[], bytes]]
"""What reads each file, by its path from the folder of app.json."""


def open_bundle(path: Path) -> tuple[Path, Files]:
    """The files, and the place by which messages name their folder."""
    path = path.parent if path.name in APP_FILES else path
    files = dict(islice(_in_folder(path) if path.is_dir() else _in_zip(path), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise InputError(f"{path} has more than {MAX_FILES:,} files.", "Name the folder that has app.json.")
    apps = [each for each in map(PurePosixPath, files) if each.name in APP_FILES]
    roots = sorted(
        {str(each.parent) for each in apps if len(each.parts) == min(len(app.parts) for app in apps)}
    )
    if len(roots) != 1:
        cause = (
            f"has several apps: {', '.join(map(quoted, roots[:5]))}"
            if roots
            else "has no app.json or app.yaml"
        )
        raise InputError(f"{path} {cause}.", "Name the folder or the zip of one exported app.")
    prefix = "" if roots == ["."] else f"{roots[0]}/"
    return path / prefix, {
        name.removeprefix(prefix): read for name, read in files.items() if name.startswith(prefix)
    }


def _in_folder(folder: Path) -> Iterator[tuple[str, Callable[[], bytes]]]:
    def read(file: Path) -> bytes:
        if not file.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{file} is a link to outside the bundle.", "Put the file itself there.")
        return read_bytes(file)

    for file in folder.rglob("*"):
        name = file.relative_to(folder).as_posix()
        if not _is_litter(name) and file.is_file():
            yield name, partial(read, file)


def _in_zip(path: Path) -> Iterator[tuple[str, Callable[[], bytes]]]:
    def read(entry: zipfile.ZipInfo) -> bytes:
        if entry.file_size > MAX_BYTES:
            raise InputError(
                f"{quoted(entry.filename)} in {path} is larger than {MAX_BYTES >> 20} MiB.", "Split it."
            )
        try:
            with zipfile.ZipFile(path) as again, again.open(entry) as file:
                return file.read(MAX_BYTES)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise InputError(
                f"{quoted(entry.filename)} in {path} is damaged or encrypted.", _EXPORT_AGAIN
            ) from None

    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError):
        raise InputError(f"{path} is not a whole zip file.", _EXPORT_AGAIN) from None
    if max(path.stat().st_size, sum(each.file_size for each in entries)) > MAX_UNPACKED:
        raise InputError(
            f"{path} unpacks to more than {MAX_UNPACKED >> 20} MiB.", "Unpack it, and name the folder."
        )
    for entry in entries:
        name = PurePosixPath(entry.filename.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or str(name)[1:3] == ":/":
            raise InputError(f"{path} has a path outside itself: {quoted(entry.filename)}.", _EXPORT_AGAIN)
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise InputError(f"{path} has a link: {quoted(entry.filename)}.", _EXPORT_AGAIN)
        if not entry.is_dir() and not _is_litter(str(name)):
            yield str(name), partial(read, entry)


def _is_litter(name: str) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "node_modules") for part in name.split("/"))
