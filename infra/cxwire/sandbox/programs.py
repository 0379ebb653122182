"""The programs that the sandbox runs, fetched once into the user's cache folder."""

import fcntl
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cxwire.errors import CxwireError

# Each is a static Go program, so its package is installed without its dependencies.
VERSIONS = {
    "pulumi-core": "3.125.0",
    "pulumi-sdk-python": "3.125.0",
    "terraform-provider-google": "7.33.0",
    "opentofu": "1.11.5",
    "actionlint": "1.7.12",
    "google-cloud-sdk": "588.0.0",
}
DISCOVERY_VERSION = "2.204.1"
_FETCH_AGAIN = "Check the network, then run `cxwire sandbox --fetch`."


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cxwire"


@contextmanager
def exclusive(lock_file: Path, waiting: str) -> Iterator[None]:
    """One process at a time. The system frees the lock however its holder ends."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(waiting, file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _once(path: Path, download: Callable[[Path], Path]) -> Path:
    """`download` is given a draft folder, and what it returns becomes `path`, whole or not at all."""
    if not path.exists():
        with exclusive(cache_folder() / "lock", "Waiting for another download to finish..."):
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=cache_folder()) as draft:
                    download(Path(draft)).rename(path)
    return path


def fetch(*packages: str) -> Path:
    """The folder that the packages are installed in. Programs are in its `bin`."""

    def install(draft: Path) -> Path:
        _install(packages, draft)
        return draft / "prefix"

    return _once(cache_folder() / f"{packages[0]}_{VERSIONS[packages[0]]}", install)


def engine_program() -> Path:
    return fetch("pulumi-core", "pulumi-sdk-python") / "bin" / "pulumi"


def provider_program() -> Path:
    return next(fetch("terraform-provider-google").glob("plugins/**/terraform-provider-google_*"))


def discovery_documents() -> Path:
    """A zip with Google's discovery documents: its Python client's wheel, which is 111 MB once installed."""
    wheel = cache_folder() / f"google-api-python-client_{DISCOVERY_VERSION}.whl"
    return _once(wheel, partial(_download, f"google-api-python-client=={DISCOVERY_VERSION}"))


def _download(requirement: str, folder: Path) -> Path:
    print(f"Fetching {requirement} with pip into {cache_folder()}...", file=sys.stderr)
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    done = subprocess.run([*pip, f"--dest={folder}", requirement], capture_output=True, text=True)
    if done.returncode:
        raise CxwireError(f"Could not fetch {requirement}: {done.stderr.strip()}", _FETCH_AGAIN)
    return next(folder.glob("*.whl"))


def _install(packages: tuple[str, ...], draft: Path) -> None:
    import asyncio

    import rattler

    wanted = [f"{package}=={VERSIONS[package]}" for package in packages]

    async def download() -> None:
        gateway = rattler.Gateway(cache_dir=cache_folder() / "index")
        machine = rattler.VirtualPackage.detect()
        found = await rattler.solve(["conda-forge"], wanted, gateway, virtual_packages=machine)
        records = [record for record in found if record.name.normalized in packages]
        await rattler.install(
            records, draft / "prefix", draft / "packages", show_progress=sys.stderr.isatty()
        )

    print(f"Fetching {' and '.join(wanted)} from conda-forge into {cache_folder()}...", file=sys.stderr)
    try:
        asyncio.run(download())
    except Exception as error:  # py-rattler's errors have no common base
        raise CxwireError(f"Could not fetch {packages[0]}: {error}", _FETCH_AGAIN) from error
