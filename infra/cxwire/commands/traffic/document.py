"""What `cxwire traffic` prints."""

import math
from datetime import datetime

from cxwire.commands.diagram import edges_of
from cxwire.output import (
    Block,
    Bullet,
    Diagram,
    Paragraph,
    Phrase,
    Section,
    Table,
    Text,
    count,
    joined,
    percent,
)
from cxwire.traffic.causes import Fault
from cxwire.traffic.tally import Row
from cxwire.traffic.verdict import Explained, Verdict

_BARS, _COLUMNS = "·▁▂▃▄▅▆▇█", 12
_HEADER = ("Call", "Version", "Calls", "Failed", "Median", "95%", "Failures over time")
_WHOSE: dict[Fault, str] = {
    "remote": "the remote failed",
    "bridge": "the bridge failed",
    "grant": "a grant was missing",
    "key": "the remote refused the credential",
    "perimeter": "the call was not let out",
    "app": "the app's request was refused",
    "unknown": "whose fault is unknown",
}


def as_json(found: Verdict) -> dict[str, object]:
    return {
        "ok": found.ok,
        "conversations": found.tally.conversations,
        "complete": not found.unknown,
        "calls": [
            {
                "app": row.key.app,
                "tool": row.key.tool,
                "operation": row.key.operation or None,
                "version": row.key.version,
                "declared": bool(row.declared),
                "calls": row.calls,
                "failed": row.failed,
                "median_ms": row.percentile(50),
                "p95_ms": row.percentile(95),
                "causes": [_cause_as_json(each) for each in causes],
            }
            for row, causes in found.rows
        ],
        "unused": [{"app": tool.app_key, "tool": tool.display_name} for tool in found.unused],
        "unknown": [each.json("rule", "subject", "cause", "fix") for each in found.unknown],
    }


def _cause_as_json(explained: Explained) -> dict[str, object]:
    failures = explained.failures
    return {
        "cause": explained.cause.label,
        "count": failures.count,
        "first": f"{failures.first:%Y-%m-%dT%H:%M:%SZ}",
        "last": f"{failures.last:%Y-%m-%dT%H:%M:%SZ}",
        "conversations": failures.conversations,
        "fault": explained.fault,
        "link": explained.link and explained.link.json("link", "subject", "cause"),
        "fix": explained.fix,
    }


def blocks(found: Verdict, *, diagram: bool) -> list[Block]:
    period, read = found.tally.period, count(found.tally.conversations, "conversation")
    during = f", from {_minute(period[0])} to {_minute(period[1])} UTC" if period else ""
    rows = [_cells(row, found) for row, _ in found.rows]
    undeclared = dict.fromkeys(_call(row) for row, _ in found.rows if not row.declared)
    unused = [Phrase("{} -> {}", tool.app_key, tool.display_name) for tool in found.unused]
    unknown = [Bullet(Phrase("{}: {}", each.subject, each.cause), [_fix(each.fix)]) for each in found.unknown]
    return [
        Section(
            Phrase("Traffic of the stack {}", found.wiring.stack),
            [
                Paragraph(Phrase(f"{read}{during}.")),
                *([_diagram(found)] if diagram else ()),
                *([Table(rows, [Phrase(each) for each in _HEADER])] if rows else ()),
            ],
        ),
        Section(Phrase("Failures"), [_failures(*each) for each in found.rows if each[1]], colour="red"),
        Section(Phrase("Called, but not declared"), [*map(Bullet, undeclared)], colour="yellow"),
        Section(Phrase("Declared, but not used"), [*map(Bullet, unused)]),
        Section(Phrase("Unknown"), unknown, colour="yellow"),
        Paragraph(_conclusion(found)),
    ]


def _call(row: Row) -> Phrase:
    named = Phrase("{} -> {}", row.key.app, row.key.tool)
    return Phrase("{} {}", named, row.key.operation) if row.key.operation else named


def _cells(row: Row, found: Verdict) -> list[Text]:
    times = (row.percentile(each) for each in (50, 95))
    figures = (
        f"{row.calls:,}",
        f"{row.failed:,} ({percent(row.failed / row.calls)})" if row.failed else "0",
        *("" if each is None else f"{each:,} ms" for each in times),
        _chart(row, found.tally.period) if row.failed and found.tally.period else "",
    )
    return [_call(row), row.key.version, *map(Phrase, figures)]


def _chart(row: Row, period: tuple[datetime, datetime]) -> str:
    """The period in equal parts. A call can fail after the last conversation began."""
    first, last = (int(each.timestamp()) // 60 for each in period)
    columns = [0] * _COLUMNS
    for minute, failed in row.failed_by_minute.items():
        columns[max(min((minute - first) * _COLUMNS // (last - first + 1), _COLUMNS - 1), 0)] += failed
    return "".join(_BARS[math.ceil(each * (len(_BARS) - 1) / max(columns))] for each in columns)


def _failures(row: Row, causes: list[Explained]) -> Bullet:
    return Bullet(Phrase("{}, in {}", _call(row), row.key.version), [*map(_cause, causes)])


def _cause(explained: Explained) -> Bullet:
    failures, link = explained.failures, explained.link
    first, last = _minute(failures.first), _minute(failures.last)
    when = f"at {first}" if first == last else f"from {first} to {last}"
    return Bullet(
        Phrase(
            f"{explained.cause.label}, {count(failures.count, 'time')} {when}: {_WHOSE[explained.fault]}."
        ),
        [
            Phrase("Conversations: {}", joined(failures.conversations)),
            *([Phrase(f"Broken now: {link.rule} {{}}. {{}}", link.subject, link.cause)] if link else ()),
            _fix(explained.fix),
        ],
    )


def _diagram(found: Verdict) -> Diagram:
    tools = found.wiring.all_tools
    failing = {
        (each.app_key, each.remote) for each in tools if (each.app_key, each.display_name) in found.failing
    }
    return Diagram(
        edges_of(
            (each, "failing" if each.from_app and (each.source, each.target.name) in failing else "")
            for each in found.wiring.connections
        ),
        noun="call",
    )


def _conclusion(found: Verdict) -> Phrase:
    rate = percent(found.wiring.failure_rate)
    if found.failing:
        named = (
            Phrase(f"{{}} -> {{}} ({percent(failed / calls)})", *tool)
            for tool, (calls, failed) in found.failing.items()
        )
        return Phrase(f"Failing more than {rate} of the time: {{}}.", joined(named))
    if found.unknown:
        return Phrase("Not every call was seen, so this does not show that the connections work.")
    if not found.rows:
        return Phrase("No call was made, so this shows nothing about the connections.")
    return Phrase(f"No connection fails more than {rate} of the time.")


def _minute(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M}"


def _fix(fix: str) -> Phrase:
    return Phrase("Fix: {}", fix)
