"""Runs cxwire's own bridge for each Cloud Run service that is one, with that service's identity."""

import importlib.resources
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.errors import Rejection
from cxwire.sandbox.emulator.messages import HttpReply, Request
from cxwire.sandbox.services import logs
from cxwire.sandbox.services.forwarding import forward
from cxwire.sandbox.services.tokens import id_token

METADATA_HOST = "sandbox-metadata"
_START_SECONDS = 120
# As the Procfile starts it. Its input closes when the sandbox ends, however that happens.
_START = """
import os, runpy, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
runpy.run_module("relay", run_name="__main__")
"""


@dataclass(frozen=True)
class _Instance:
    variables: dict[str, str]
    process: subprocess.Popen[bytes]
    url: str
    output: IO[bytes]
    """What it has printed, read as far as Cloud Logging has it."""


_instances: dict[str, list[_Instance]] = {}
"""By the emulator's endpoint. An old revision's stays until the end, so that its calls finish."""
_starting = threading.Lock()


def bridge_variables(service: Json) -> dict[str, str]:
    """The environment of a service that is a bridge; empty for any other."""
    containers = service.get("template", {}).get("containers", ())
    variables = {each["name"]: each.get("value", "") for one in containers for each in one.get("env", ())}
    return variables if {"BRIDGE_URL", "BRIDGE_BINDING"} <= variables.keys() else {}


def through_bridge(request: Request, service: Json) -> HttpReply:
    """As on Cloud Run, the first request starts an instance."""
    account = service["template"].get("serviceAccount", "none")
    own = {name: value for name, value in bridge_variables(service).items() if name.startswith("BRIDGE_")}
    variables = {
        # An earlier release's bridge has no such setting, and its image passes the conversation on.
        "BRIDGE_SEND": "conversation",
        **own,
        "K_SERVICE": service["name"].rpartition("/")[2],
        "CXWIRE_ENDPOINT": request.endpoint,
        "GCE_METADATA_HOST": f"{request.endpoint.removeprefix('http://')}/{METADATA_HOST}/{account}",
    }
    with _starting:
        started = _instances.setdefault(request.endpoint, [])
        found = next(
            (each for each in started if each.variables == variables and each.process.poll() is None), None
        )
        if not found:
            started.append(found := _start(variables))
    reply = forward(request, f"{found.url}/{request.path}")
    with request.cloud.lock:  # a bridge logs a call before it answers
        for line in found.output.readlines():
            logs.write_output(request.cloud, service, line.decode(errors="replace"))
    return reply


def stop_bridges(endpoint: str) -> None:
    with _starting:
        for instance in _instances.pop(endpoint, ()):
            _stop(instance.process)
            instance.output.close()


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def _start(variables: dict[str, str]) -> _Instance:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-B", "-c", _START],
            cwd=str(importlib.resources.files("cxwire") / "bridge"),
            env=inherited | variables | {"HOST": address[0], "PORT": str(address[1])},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        deadline = time.monotonic() + _START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    return _Instance(
                        variables, process, f"http://{address[0]}:{address[1]}", Path(log.name).open("rb")
                    )
            time.sleep(0.05)
        _stop(process)
        log.seek(0)
        said = log.read().decode(errors="replace").strip()[-300:]
    raise Rejection("UNAVAILABLE", f"The service {variables['K_SERVICE']} did not start: {said}")


def metadata(request: Request) -> HttpReply:
    """The tokens of the account that the path starts with, as an instance's metadata server gives them."""
    found = re.fullmatch(
        r"([^/]+@[^/]+)/computeMetadata/v1/instance/service-accounts/default/(token|identity)", request.path
    )
    if not found or request.headers.get("metadata-flavor") != "Google":
        raise Rejection("NOT_FOUND", "The instance has no such metadata.")
    if found[2] == "identity":
        return HttpReply(body=id_token(found[1], request.query.get("audience", "")).encode())
    return HttpReply.of(
        {"access_token": f"serviceAccount:{found[1]}", "expires_in": 3600, "token_type": "Bearer"}
    )
