"""`cxwire traffic --from`, beside a program that only parses the same files."""

import json
import sys
from pathlib import Path

PARSE = (
    "import json, pathlib\nfor file in sorted(pathlib.Path('saved').iterdir()): json.loads(file.read_bytes())"
)
COMMANDS = {
    "parse": [sys.executable, "-c", PARSE],
    "traffic": ["cxwire", "traffic", "-s", "dev", "--from", "saved", "--format", "json"],
}
_AT = "2026-03-04T02:00:00.123456Z"
_WORDS = "I would like to know where my order is, and when it is likely to arrive. "


def save_conversations(root: Path, app: str, tool: str, number: int) -> None:
    """Each has eight turns, and each turn two calls of the model, two callbacks and one outside call."""
    (root / "saved").mkdir()
    for each in range(number):
        body = {
            "name": f"{app}/conversations/c{each}",
            "startTime": _AT,
            "appVersion": f"{app}/versions/autumn",
            "turns": [_turn(tool, 8 * each + turn) for turn in range(8)],
        }
        (root / f"saved/{each}.json").write_text(json.dumps(body, indent=2))


def _turn(tool: str, number: int) -> dict[str, object]:
    def span(name: str, /, **attributes: object) -> dict[str, object]:
        times = {"startTime": _AT, "endTime": _AT, "duration": f"{number % 977 / 500:.6f}s"}
        return {"name": name, **times, "attributes": attributes}

    answer = {"message": {"role": "ROLE_AGENT", "parts": [{"text": _WORDS}]}}
    failure = {"error": "A2A call failed with status: generic::INTERNAL: UNREACHABLE_5xx. Body: Oops."}
    call = span(
        "Tool", name=tool, args={"task": _WORDS}, response=answer, **(failure if number % 20 == 0 else {})
    )
    model = span("LLM", agent="root", model="a-model", **{"input token count": 900, "output token count": 40})
    callback = span("Callback", agent="root", stage="BeforeModel", description="Checks the order.")
    chunks = [
        {"text": _WORDS},
        {"toolCall": {"args": {"task": _WORDS}}},
        {"toolResponse": {"response": answer}},
        {"text": _WORDS},
    ]
    return {
        "messages": [{"role": "user", "chunks": [each], "eventTime": _AT} for each in chunks],
        "rootSpan": span("root") | {"childSpans": [callback, model, call, callback, model]},
    }
