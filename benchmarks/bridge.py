"""What the bridge adds to a call: 20 a second, to an a2a-sdk JSON-RPC agent that takes one second."""

import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import requests

from tests.bridge.running import SOURCE, agent, bridge, python_with, send, variables

RATE, SECONDS, TEXT = 20, 20, "take a second"


def directly(url: str) -> None:
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": TEXT}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    with requests.Session() as http:
        http.trust_env = False
        assert "COMPLETED" in http.post(f"{url}/rpc", json=body, headers={"A2A-Version": "1.0"}).text


def bridged(url: str) -> None:
    assert "COMPLETED" in send(url, TEXT).text


def median_milliseconds(call: Callable[[str], None], url: str) -> float:
    """Calls start on the clock, whether or not earlier ones have ended."""

    def timed() -> float:
        began = time.perf_counter()
        call(url)
        return 1000 * (time.perf_counter() - began)

    call(url)
    with ThreadPoolExecutor(10 * RATE) as pool:
        start, calls = time.perf_counter(), []
        for count in range(RATE * SECONDS):
            time.sleep(max(0, start + count / RATE - time.perf_counter()))
            calls.append(pool.submit(timed))
        return median(each.result() for each in calls)


def peak_mebibytes(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def targets(runs: int) -> Iterator[tuple[str, float, float]]:
    with tempfile.TemporaryDirectory() as folder, agent("sdk_1") as remote:
        python = python_with(SOURCE / "requirements.txt", Path(folder))
        alone = median_milliseconds(directly, remote)
        with bridge(variables(remote), python) as (url, process):
            added, memory = median_milliseconds(bridged, url) - alone, peak_mebibytes(process.pid)
    yield "The bridge at 20 calls a second: added at the median, ms", added, 25
    yield "The same, MiB", memory, 256
