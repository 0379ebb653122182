"""Runs commands so that Ctrl-C ends the work in hand, and never the removal of what was made."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from cxwire.cloud.session import Json


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone
        print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Done:
    ok: bool
    output: str

    @property
    def json(self) -> Json:
        """The object in the output, which may follow lines of progress."""
        return dict(json.JSONDecoder().raw_decode(self.output, self.output.index("{"))[0])


class Commands:
    """Commands in the run's folder, on a Pulumi backend of its own. All that they print goes to `log`."""

    def __init__(self, folder: Path) -> None:
        self.stopping, self.removing, self.log = threading.Event(), False, folder / "log.txt"
        self.folder, self._child = folder, list[subprocess.Popen[str]]()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._stop)

    def run(self, *command: str, stdin: str = "") -> Done:
        # The state holds no secret value, so its passphrase need not be one.
        own = {"PULUMI_BACKEND_URL": f"file://{self.folder}", "PULUMI_CONFIG_PASSPHRASE": "live"}
        with subprocess.Popen(
            command,
            cwd=self.folder,
            env=os.environ | own,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,  # out of the terminal's reach: a second Ctrl-C makes Pulumi lose track
        ) as child:
            self._child[:] = [child]
            output, _ = child.communicate(stdin)
        with self.log.open("a", encoding="utf-8") as log:
            log.write(f"$ {' '.join(command)}\n{output}\n")
        return Done(child.returncode == 0, output.strip())

    def _stop(self, *_: object) -> None:
        if not (self.stopping.is_set() or self.removing):
            for child in self._child:
                child.send_signal(signal.SIGINT)
        self.stopping.set()
        with contextlib.suppress(OSError):
            os.write(2, b"\nStopping. What was made is removed first; please wait.\n")
