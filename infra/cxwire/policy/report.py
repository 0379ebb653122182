"""Findings as text, as JSON and as GitHub annotations."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from cxwire.errors import Problem
from cxwire.policy.judge import Finding

_LEVELS = {"error": "error", "advice": "notice", "unknown": "warning"}


def described(finding: Finding) -> str:
    if finding.severity == "unknown":
        return f"{finding.subject}\n  Not judged: {finding.message}"
    return f"{finding.subject}\n  {finding.message} {finding.reason}\n  Fix: {finding.fix}"


def as_text(findings: Sequence[Finding], stacks: Sequence[str]) -> str:
    return "\n\n".join([*_paragraphs(findings), summary(findings, stacks)])


def _paragraphs(findings: Sequence[Finding]) -> Iterator[str]:
    """Errors come last, where a terminal leaves them in view. One unknown value makes one paragraph."""
    shown = sorted((each for each in findings if not each.waived), key=lambda each: each.fails)
    for _, alike in groupby(shown, _paragraph):
        first, *rest = alike
        rules = ", ".join(each.rule for each in (first, *rest))
        more = dict.fromkeys(f" {each.message}" for each in rest if each.message != first.message)
        heading = f"{first.location}: {first.severity} [{rules}] in {first.stack}"
        yield f"{heading}\n  {described(first)}{''.join(more)}"


def _paragraph(finding: Finding) -> tuple[object, ...]:
    return finding.stack, finding.location, finding.subject, finding.severity == "unknown" or finding.rule


def summary(findings: Sequence[Finding], stacks: Sequence[str]) -> str:
    shown = {("waived" if each.waived else each.severity, _paragraph(each)) for each in findings}
    count = Counter(severity for severity, _ in shown)
    errors = f"{count['error']} error{'' if count['error'] == 1 else 's'}"
    rest = f"{count['advice']} advice, {count['unknown']} not judged, {count['waived']} waived"
    return f"Checked {', '.join(stacks)}: {errors}, {rest}."


def as_json(findings: Sequence[Finding], stacks: Sequence[str]) -> dict[str, Any]:
    entries = []
    for finding in findings:
        entry = asdict(finding) | {
            "file": os.path.relpath(finding.location.file),
            "line": finding.location.line,
        }
        entries.append({key: value for key, value in entry.items() if key != "location"})
    return {"ok": not any(each.fails for each in findings), "stacks": list(stacks), "findings": entries}


def as_annotations(findings: Sequence[Finding], stacks: Sequence[str]) -> str:
    lines = [
        Problem(each.location, described(each)).annotation(
            f"{each.rule} in {each.stack}", _LEVELS[each.severity]
        )
        for each in findings
        if not each.waived
    ]
    return "\n".join([*lines, summary(findings, stacks)])
