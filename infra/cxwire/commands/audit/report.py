"""An audit as JSON, as text for a terminal, and as Markdown with a diagram."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from cxwire.commands.audit.lines import Audit, Inbound, Outbound, Verdict
from cxwire.commands.verify.findings import Hold
from cxwire.output import count
from cxwire.output.diagram import MAX_CHARACTERS, MAX_EDGES, label
from cxwire.output.markdown import code
from cxwire.policy.waivers import INBOUND, OUTBOUND

Quote = Callable[[str], str]
Item = list[str]
"""A first line, and details."""

_HEADINGS = {
    "declared": "Declared",
    "google": "Google's service agents, in their own roles",
    "waived": "Waived",
    "held": "Held until a release",
    "finding": "Findings",
}
_NAMED_TARGETS = 12


def as_json(audit: Audit, *, strict: bool) -> str:
    """In ASCII, one row on each line: there may be tens of thousands, and indenting takes twice as long."""
    report = {
        "stack": audit.stack,
        "ok": audit.passes(strict=strict),
        **_lines(audit),
        "unknown": list(audit.unknown),
        "held": [asdict(hold) | {"days": hold.days} for hold in audit.held],
        "unused_waivers": [asdict(waiver) for waiver in audit.unused_waivers],
        **({"gone": _lines(audit.gone)} if audit.gone else {}),
    }

    def written(value: object) -> str:
        if value and isinstance(value, list):
            return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{key}": {written(each)}' for key, each in report.items()) + "\n}"


def _lines(audit: Audit) -> dict[str, Any]:
    def judged(fields: dict[str, Any]) -> dict[str, Any]:
        verdict: Verdict = fields.pop("verdict")
        return fields | {"declared": verdict.status == "declared"} | vars(verdict)

    return {
        "inbound": [judged(line._asdict()) for line in audit.inbound],
        "outbound": [judged(dict(vars(line))) for line in audit.outbound],
    }


def as_text(audit: Audit, *, strict: bool) -> str:
    """Findings come last, where a terminal leaves them in view."""
    blocks = [
        "\n".join([f"{heading}:", *("  " + "\n    ".join(item) for item in items)])
        for heading, items in _sections(audit, _one_line)
    ]
    return "\n\n".join([*blocks, _summary(audit, strict=strict)])


def as_markdown(audit: Audit, *, strict: bool) -> str:
    blocks = [
        "\n".join([f"### {heading}", "", *("- " + "\n  - ".join(item) for item in items)])
        for heading, items in reversed(list(_sections(audit, code)))
    ]
    summary = _summary(audit, strict=strict).removeprefix(f"{audit.stack}: ")
    return "\n\n".join(
        [f"## Audit of {code(audit.stack)}", summary, f"```mermaid\n{_diagram(audit)}\n```", *blocks]
    )


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def _sections(audit: Audit, name: Quote) -> Iterator[tuple[str, list[Item]]]:
    by_status: dict[str, list[Item]] = defaultdict(list)
    for verdict, item in _items(audit, name):
        by_status[verdict.status].append(item)
    by_status["held"] += [_hold(each, name) for each in audit.held]
    sections = {
        "Gone since the snapshot": [item[:1] for _, item in _items(audit.gone, name)] if audit.gone else [],
        **{heading: by_status[status] for status, heading in _HEADINGS.items() if status != "finding"},
        "Waivers that match nothing": [[name(each.subject)] for each in audit.unused_waivers],
        "Unknown": [[name(each)] for each in audit.unknown],
        _HEADINGS["finding"]: by_status["finding"],
    }
    return ((heading, items) for heading, items in sections.items() if items)


def _items(audit: Audit, name: Quote) -> Iterator[tuple[Verdict, Item]]:
    """One item for each grant, however many targets it opens."""

    def settling(verdict: Verdict, rule: str) -> Item:
        if verdict.status != "finding":
            return [f"Reason: {name(verdict.waived)}"] if verdict.waived else []
        waiver = f"{{rule: {rule}, subject: {json.dumps(verdict.subject, ensure_ascii=False)}, reason: ''}}"
        return [f"Fix: {name(verdict.fix)}", f"Or add to `waivers`, with your reason: {name(waiver)}"]

    grouped: dict[tuple[object, ...], list[Inbound]] = defaultdict(list)
    for way in audit.inbound:
        grouped[way[1:5], way.verdict].append(way)
    for ways in sorted(grouped.values(), key=lambda ways: ways[0][1:5]):
        way, targets = ways[0], _some([each.target for each in ways], name)
        condition = f", if {name(way.condition)}" if way.condition else ""
        accounts = [" then ".join(each.through) for each in ways if each.through]
        yield (
            way.verdict,
            [
                f"in: {name(way.member)} reaches {targets}",
                f"By {name(way.role)} on {name(way.on.split('/', 3)[3])}{condition}",
                *([f"Acting as {_some(accounts, name)}"] if accounts else []),
                *settling(way.verdict, INBOUND),
            ],
        )
    for line in audit.outbound:
        yield line.verdict, [*_route(line, name), *settling(line.verdict, OUTBOUND)]


def _route(line: Outbound, name: Quote) -> Item:
    sent = f"; variables: {', '.join(map(name, line.variables))}" if line.variables else ""
    bridge = f"; through the bridge {name(line.via)}" if line.via else ""
    return [
        f"out: {name(line.app)} reaches {name(line.url)}",
        f"By {name(line.tool)} ({line.type}), in {', '.join(map(name, line.served_by))}; "
        f"credential: {line.auth}{sent}{bridge}",
    ]


def _hold(hold: Hold, name: Quote) -> Item:
    age = "" if hold.days is None else f", for {count(hold.days, 'day')} now"
    where = ", ".join(map(name, hold.deployments)) or "its draft"
    return [
        f"{name(hold.role)} on {name(hold.on)}{age}",
        f"For {name(hold.tool)} of {name(hold.app)}, in {where}",
    ]


def _some(names: list[str], name: Quote) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _NAMED_TARGETS
    return ", ".join(map(name, distinct[:_NAMED_TARGETS])) + (f" and {more:,} more" if more > 0 else "")


def _summary(audit: Audit, *, strict: bool) -> str:
    members, places = {each.member for each in audit.inbound}, {each.url for each in audit.outbound}
    found = (
        f"{count(len(members), 'member')} can get in, and data can go to {count(len(places), 'destination')}."
    )
    if audit.gone:
        ended = len(audit.gone.inbound) + len(audit.gone.outbound)
        found = (
            f"since the snapshot, {count(len(audit.inbound) + len(audit.outbound), 'line')} new and "
            f"{ended:,} gone."
        )
    hint = "" if strict else ", which only --strict fails"
    unknown = f" Unknown: {len(audit.unknown):,}{hint}." if audit.unknown else ""
    return f"{audit.stack}: {found} Findings: {len(audit.findings) or 'none'}.{unknown}"


def _diagram(audit: Audit) -> str:
    """Findings are drawn first, thick and red. Google's own agents are left out."""
    edges: dict[tuple[str, str, bool], None] = {}
    for way in (each for each in audit.inbound if each.verdict.status != "google"):
        edges[way.member, way.target, way.verdict.status == "finding"] = None
    for line in audit.outbound:
        edges[line.app, line.url, line.verdict.status == "finding"] = None
    ids, lines, red, size = dict[str, int](), ["flowchart LR"], list[str](), 0
    for drawn, (source, target, finding) in enumerate(sorted(edges, key=lambda edge: not edge[2])):
        if drawn == MAX_EDGES or size > MAX_CHARACTERS * 0.8:
            lines.append(f'more["{len(edges) - drawn:,} more not drawn"]')
            break
        ends = [f'n{ids.setdefault(end, len(ids))}["{label(end[:120])}"]' for end in (source, target)]
        lines.append((" ==> " if finding else " --> ").join(ends))
        size += len(lines[-1]) + 8
        red += [str(drawn)] * finding
    return "\n  ".join([*lines, *([f"linkStyle {','.join(red)} stroke:#cf222e"] if red else [])])
