"""An audit as a document, and as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from cxwire.commands.audit.outbound import Outbound
from cxwire.commands.audit.query import Audit
from cxwire.estate.links.held import Hold
from cxwire.estate.reach.callers import Inbound
from cxwire.estate.reach.entrances import CALL
from cxwire.output import Block, Bullet, Diagram, Edge, Finding, Paragraph, Phrase, Section, count, joined

_ACCEPTED = {
    "declared": "Declared",
    "google": "Google's service agents, in their own roles",
    "waived": "Waived",
    "held": "Held until a release",
}
# Each power but calling: its heading, and what a member is said to do.
_POWERS = {
    "edit": ("Can edit an app", "can edit"),
    "release": ("Can release an app", "can release"),
    "grant": ("Can grant on an app's project", "can grant on"),
    "read conversations": ("Can read conversations", "can read the conversations of"),
}
_LATER = "Grants that start later"
_MOST_NAMED = 12


def as_json(audit: Audit, *, strict: bool) -> str:
    """In ASCII, one row on each line: there may be tens of thousands, and indenting takes twice as long."""
    report = {
        "stack": audit.stack,
        "ok": audit.passes(strict=strict),
        **_rows(audit),
        "unknown": [each.cause for each in audit.unknown],
        "unread": [each.cause for each in audit.unknown if each.fails],
        "held": [hold.json() for hold in audit.held],
        "unused_waivers": [asdict(waiver) for waiver in audit.unused_waivers],
        **({"gone": _rows(audit.gone)} if audit.gone else {}),
    }

    def written(value: object) -> str:
        if value and isinstance(value, list):
            return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{key}": {written(each)}' for key, each in report.items()) + "\n}"


def _rows(audit: Audit) -> dict[str, list[dict[str, Any]]]:
    def row(fields: dict[str, Any]) -> dict[str, Any]:
        finding: Finding = fields.pop("finding")
        fields.update(declared=finding.severity == "declared", status=finding.severity)
        fields.update(subject=finding.subject, fix=finding.fix, waived=finding.waived or "")
        return fields

    outbound = [row(vars(line) | {"sends": line.sends and line.sends.json}) for line in audit.outbound]
    rows = {"inbound": [], "outbound": outbound, "powers": [], "future": []}
    for line in audit.inbound:
        fields = row(line._asdict())
        key = "future" if fields.pop("later") else "inbound" if line.power == CALL else "powers"
        if key == "inbound":
            del fields["power"]
        rows[key].append(fields)
    return rows


def for_terminal(audit: Audit, *, strict: bool) -> list[Block]:
    """Findings come last, where a terminal leaves them in view."""
    sections = (Section(Phrase(f"{title}:"), bullets) for title, bullets in _sections(audit).items())
    return [*sections, Paragraph(Phrase("{}: {}", audit.stack, _summary(audit, strict=strict)))]


def for_markdown(audit: Audit, *, strict: bool) -> list[Block]:
    sections = (Section(Phrase(title), bullets) for title, bullets in reversed(_sections(audit).items()))
    blocks: list[Block] = [Paragraph(_summary(audit, strict=strict)), _diagram(audit), *sections]
    return [Section(Phrase("Audit of {}", audit.stack), blocks)]


def _sections(audit: Audit) -> dict[str, list[Bullet]]:
    """Each grant that is a finding is under Findings once, with its fix, wherever else it is listed."""
    calls, apart = list[Inbound](), defaultdict[str, list[Inbound]](list)
    for line in audit.inbound:
        heading = _LATER if line.later else line.power != CALL and _POWERS[line.power][0]
        (apart[heading] if heading else calls).append(line)
    listed = {line.finding.subject for line in calls}
    calls += [
        line
        for lines in apart.values()
        for line in lines
        if line.finding.fails and line.finding.subject not in listed
    ]
    by_status: dict[str, list[Bullet]] = defaultdict(list)
    for finding, bullet in (*_grants(calls), *_routes(audit.outbound)):
        by_status[finding.severity].append(Bullet(bullet.text, [*bullet.details, *_settling(finding)]))
    by_status["held"] += map(_hold, audit.held)
    gone = (*_grants(audit.gone.inbound), *_routes(audit.gone.outbound)) if audit.gone else ()
    return {
        "Gone since the snapshot": [Bullet(bullet.text) for _, bullet in gone],
        **{heading: by_status[status] for status, heading in _ACCEPTED.items()},
        **{
            heading: [_with_status(*each) for each in _grants(apart[heading])]
            for heading in (*(heading for heading, _ in _POWERS.values()), _LATER)
        },
        "Waivers that match nothing": [Bullet(each.subject) for each in audit.unused_waivers],
        "Unknown": [Bullet(each.cause) for each in audit.unknown if not each.fails],
        "Not read in the stack's own projects": [Bullet(each.cause) for each in audit.unknown if each.fails],
        "Findings": by_status["finding"],
    }


def _with_status(finding: Finding, bullet: Bullet) -> Bullet:
    reason = _settling(finding) if finding.waived else []
    return Bullet(Phrase(f"{{}} ({finding.severity})", bullet.text), [*bullet.details, *reason])


def _settling(finding: Finding) -> list[Phrase]:
    if not finding.fails:
        return [Phrase("Reason: {}", finding.waived)] if finding.waived else []
    waiver = (
        f"{{rule: {finding.rule}, subject: {json.dumps(finding.subject, ensure_ascii=False)}, reason: ''}}"
    )
    return [Phrase("Fix: {}", finding.fix), Phrase("Or add to `waivers`, with your reason: {}", waiver)]


def _grants(lines: Iterable[Inbound]) -> Iterator[tuple[Finding, Bullet]]:
    """One for each grant, however many targets it opens."""
    grouped: dict[tuple[tuple[str, ...], Finding], list[Inbound]] = defaultdict(list)
    for line in lines:
        grouped[(line.member, line.role, line.on, line.condition), line.finding].append(line)
    for ((member, role, on, condition), finding), group in sorted(
        grouped.items(), key=lambda each: each[0][0]
    ):
        targets = defaultdict(list)
        for line in group:
            targets["reaches" if line.power == CALL else _POWERS[line.power][1]].append(line.target)
        does = (Phrase(f"{verb} {{}}", _some(names)) for verb, names in targets.items())
        grant = Phrase("By {} on {}", role, on.split("/", 3)[3])
        details = [Phrase("{}, if {}", grant, condition) if condition else grant]
        if accounts := [" then ".join(each.through) for each in group if each.through]:
            details.append(Phrase("Acting as {}", _some(accounts)))
        yield finding, Bullet(Phrase("in: {} {}", member, joined(does, "; ")), details)


def _routes(lines: Iterable[Outbound]) -> Iterator[tuple[Finding, Bullet]]:
    for line in lines:
        facts = [
            Phrase("By {} ({}), in {}", line.tool, Phrase(line.type), joined(line.served_by)),
            Phrase(f"credential: {line.auth}"),
            *([Phrase("sends: {}", line.sends.words)] if line.sends else []),
            *([Phrase("only these tools: {}", joined(line.operations))] if line.operations else []),
            *([Phrase("through the bridge {}", line.via)] if line.via else []),
        ]
        yield line.finding, Bullet(Phrase("out: {} reaches {}", line.app, line.url), [joined(facts, "; ")])


def _hold(hold: Hold) -> Bullet:
    age = "" if hold.days is None else f", for {count(hold.days, 'day')} now"
    tool = Phrase("For {} of {}, in {}", hold.tool, hold.app, hold.place)
    return Bullet(Phrase("{} on {}" + age, hold.role, hold.on), [tool])


def _some(names: list[str]) -> Phrase:
    return joined(dict.fromkeys(names), most=_MOST_NAMED)


def _calling_now(audit: Audit) -> Iterator[Inbound]:
    return (line for line in audit.inbound if line.power == CALL and not line.later)


def _summary(audit: Audit, *, strict: bool) -> Phrase:
    if audit.gone:
        new, ended = (len(each.inbound) + len(each.outbound) for each in (audit, audit.gone))
        found = f"since the snapshot, {count(new, 'line')} new and {ended:,} gone."
    else:
        members = count(len({line.member.folded for line in _calling_now(audit)}), "member")
        places = count(len({line.url for line in audit.outbound}), "destination")
        found = f"{members} can get in, and data can go to {places}."
    unread = sum(each.fails for each in audit.unknown)
    found += f" Findings: {len(audit.findings) or 'none'}."
    if unread:
        found += f" Not read: {unread:,}, so the audit is incomplete and fails."
    if unknown := len(audit.unknown) - unread:
        found += f" Unknown: {unknown:,}{'' if strict else ', which only --strict fails'}."
    return Phrase(found)


def _diagram(audit: Audit) -> Diagram:
    """Who can call now, less Google's own agents, and where data can go."""
    ends = [
        *((line.member, line.target, line.finding) for line in _calling_now(audit)),
        *((line.app, line.url, line.finding) for line in audit.outbound),
    ]
    edges = (
        Edge(source, target, mark="finding" if finding.fails else "")
        for source, target, finding in ends
        if finding.severity != "google"
    )
    return Diagram(list(dict.fromkeys(edges)))
