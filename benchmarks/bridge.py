"""The bridge beside a bare proxy: its start, what it adds to a call, and its memory at its limits."""

import json
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from starlette.responses import Response

from cxwire.bridge.relay.bodies import MAX_ANSWER, MAX_CONTAINERS
from tests.bridge.running import SOURCE, agent, bridge, post, python_with, send, variables
from tests.servers import serving

RATE, SECONDS, AT_ONCE = 20, 10, 10
PROXY = [str(Path(__file__).with_name("proxy.py"))]


def proxied(url: str, text: str) -> None:
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    assert "COMPLETED" in post(url, json=body).text


def bridged(url: str, text: str) -> None:
    assert "COMPLETED" in send(url, text).text


def seconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def latencies(call: Callable[[], None]) -> list[float]:
    """Calls start on the clock, whether or not earlier ones have ended."""
    with ThreadPoolExecutor(10 * RATE) as pool:
        start, calls = time.perf_counter(), []
        for count in range(RATE * SECONDS):
            time.sleep(max(0, start + count / RATE - time.perf_counter()))
            calls.append(pool.submit(seconds_of, call))
        return [each.result() for each in calls]


def largest_answer() -> Response:
    """As many small objects as the bridge takes, and text up to its limit."""
    parts = [{"data": [{}] * (MAX_CONTAINERS - 10)}, {"text": ""}]
    answer = {"jsonrpc": "2.0", "id": 1, "result": {"message": {"role": "ROLE_AGENT", "parts": parts}}}
    parts[1]["text"] = "x" * (MAX_ANSWER - len(json.dumps(answer)))
    return Response(json.dumps(answer), media_type="application/json")


def peak_mebibytes(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def targets(runs: int) -> Iterator[tuple[str, float, float]]:
    with tempfile.TemporaryDirectory() as folder, agent("sdk_1") as remote:
        python = python_with(SOURCE / "requirements.txt", Path(folder))
        sides = {
            bridged: partial(bridge, variables(remote), python),
            proxied: partial(bridge, {"TO": f"{remote}/rpc"}, python, arguments=PROXY),
        }
        starts, calls = ({call: list[float]() for call in sides} for _ in range(2))
        for turn in range(2 * runs + 1):  # in turns; the first only warms caches
            for call, start in sides.items():
                began = time.perf_counter()
                with start() as (url, _):
                    call(url, "hello")
                    starts[call] += [time.perf_counter() - began] if turn else []
                    calls[call] += latencies(partial(call, url, "take a second")) if turn in (1, 2) else []
        with (
            serving(largest_answer()) as large,
            bridge(variables(large), python) as (url, process),
            ThreadPoolExecutor(AT_ONCE) as pool,
        ):
            assert all(each.ok for each in pool.map(send, [url] * AT_ONCE, ["hello"] * AT_ONCE))
            memory = peak_mebibytes(process.pid)
    ours, bare = (median(each) for each in starts.values())
    yield f"The bridge / a bare proxy, from start to first answer ({ours:.2f} s)", ours / bare, 1.3
    ours, bare = (1000 * median(each) for each in calls.values())
    yield "The bridge less a bare proxy at 20 calls a second, median ms", ours - bare, 5
    yield "The bridge with ten of the largest answers at once, MiB", memory, 256
