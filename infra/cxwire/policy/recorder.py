"""The process in which a stack's program runs offline: `python -m cxwire.policy.recorder ROOT STACK FILE`."""

import asyncio
import gc
import json
import logging
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from cxwire.errors import CxwireError, Location, Problem
from cxwire.policy.blind_spots import blind_spots
from cxwire.policy.offline import is_users
from cxwire.policy.settings import read_settings

_NETWORK_EVENTS = {
    f"socket.{name}" for name in ("connect", "getaddrinfo", "gethostbyname", "gethostbyaddr", "sendto")
}


class _Offline(BaseException):
    """The program used the network. This is not an Exception, so that no library retries it."""


_opened: set[str] = set()
_executed: set[str] = set()


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    """Python's audit hook. It refuses the network, and notes which files the program opens and runs."""
    if event in _NETWORK_EVENTS:
        raise _Offline
    if event == "exec":
        _executed.add(os.path.abspath(arguments[0].co_filename))  # noqa: PTH100
    if event == "open" and isinstance(arguments[0], str | Path) and "site-packages" not in str(arguments[0]):
        _opened.add(os.path.abspath(arguments[0]))  # noqa: PTH100


class _Log(logging.Handler):
    """Keeps the errors that the program logs, since each would fail a deployment."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.errors: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self.errors.append(record.getMessage())


def record(root: Path, stack: str) -> dict[str, Any]:
    """Run the program under Pulumi's mocks. The result is what `offline.record` reads back."""
    import pulumi

    from cxwire.policy.monitor import Monitor

    settings = read_settings(root, stack)
    defaults = {key: settings.config.get(f"gcp:{key}", "") for key in ("project", "region")}
    monitor, log, logger = Monitor(root, defaults), _Log(), logging.Logger("program", logging.WARNING)
    logger.addHandler(log)
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    main = settings.main / "__main__.py" if settings.main.is_dir() else settings.main
    os.chdir(main.parent)
    sys.path.insert(0, str(Path.cwd()))

    def program() -> None:
        runpy.run_path(str(main), run_name="__main__")

    async def run() -> None:
        pulumi.runtime.set_all_config(settings.config, settings.secret_keys)
        # As a preview, so that an output which no input implies is unknown, and not None.
        pulumi.runtime.set_mocks(monitor.mocks, settings.project, stack, True, logger, monitor)
        # `set_mocks` made a root and closed it; the program needs an open one, for `pulumi.run`.
        pulumi.runtime.settings.set_root_resource(None)  # type: ignore[arg-type]
        await pulumi.runtime.run_in_stack(program)

    try:
        asyncio.new_event_loop().run_until_complete(run())
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            if isinstance(
                cause := error.__context__ if isinstance(error, pulumi.RunError) else error, CxwireError
            ):
                raise cause from None
            raise CxwireError.of([_explained(error, root, stack)]) from None
    if log.errors:
        raise CxwireError("The program logged an error: " + "\n".join(log.errors))
    if monitor.repeated:
        fix = "Give each its own name. A program has one `Connections`: join two stack files with `extends`."
        raise CxwireError(f"The program registers {monitor.repeated} twice.", fix)
    unseen = dict(monitor.unseen)
    for file in [Path(name) for name in _executed if is_users(name, root)]:
        unseen.update(blind_spots(file, root) if file.suffix == ".py" and file.is_file() else ())
    resources = [
        vars(each) | {"secrets": [*each.secrets], "source": _place(each.source)}
        for each in sorted(monitor.recorded, key=lambda each: (each.kind, each.name))
    ]
    return {"resources": resources, "unseen": sorted(unseen.items()), "files": sorted(_opened)}


def _place(location: Location | None) -> tuple[str, int] | None:
    return (str(location.file), location.line) if location else None


def _explained(error: BaseException, root: Path, stack: str) -> Problem:
    """Why the program failed, at the last line of the user's code that it came to."""
    import pulumi

    frames = traceback.extract_tb(error.__traceback__)
    own = [(frame.filename, frame.lineno) for frame in frames if is_users(frame.filename, root)]
    if isinstance(error, SyntaxError) and error.filename:
        own.append((error.filename, error.lineno))
    where = Location(Path(own[-1][0]), own[-1][1] or 1) if own else None
    if isinstance(error, pulumi.ConfigMissingError):
        command = f"pulumi config set -s {stack}{' --secret' if error.secret else ''} {error.key}"
        return Problem(where, f"The program needs the setting {error.key}.", f"Run `{command}`.")
    if isinstance(error, pulumi.RunError):
        return Problem(where, str(error))
    if isinstance(error, _Offline):
        fix = "Skip that call when `pulumi.runtime.is_dry_run()` is true."
        return Problem(where, "The program tried to use the network, and the check runs offline.", fix)
    # A function's plain form cannot say "unknown": it fails as it unpacks the missing answer.
    if [frame.name for frame in frames[-1:]] == ["get"] and frames[-2].name.startswith("get_"):
        fix = f"Call `{frames[-2].name}_output`, whose result may stay unknown."
        return Problem(where, f"`{frames[-2].name}` has no answer offline.", fix)
    return Problem(where, f"The program raised {type(error).__name__}: {error}", "Correct the program.")


def main(root: str, stack: str, result: str) -> None:
    gc.disable()  # nearly all that the run allocates lives to its end
    sys.addaudithook(_audit)
    try:
        outcome = record(Path(root), stack)
    except CxwireError as error:
        outcome = {
            "problems": [{"cause": p.cause, "fix": p.fix, "at": _place(p.location)} for p in error.problems]
        }
    Path(result).write_text(json.dumps(outcome), encoding="utf-8")
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # without waiting for threads that the program left behind


if __name__ == "__main__":
    main(*sys.argv[1:])
