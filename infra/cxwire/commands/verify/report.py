"""A report as text and as JSON."""

from collections import Counter
from dataclasses import asdict

from cxwire.cloud.session import Json
from cxwire.commands.verify.findings import Finding, Hold, Pair, Report

_NAMED_CONNECTIONS = 5


def as_json(report: Report, *, strict: bool) -> Json:
    return {
        "stack": report.stack,
        "ok": not report.failures(strict=strict),
        "connections": [_ends(pair) | {"status": status} for pair, status in report.statuses().items()],
        "findings": [
            asdict(finding) | {"affects": [_ends(pair) for pair in pairs]}
            for finding, pairs in report.findings.items()
        ],
        "held": [asdict(hold) | {"days": hold.days} for hold in report.held],
        "answered": sorted(report.answered),
        "through_app": sorted(report.through_app),
        "listed": sorted(report.listed),
    }


def _ends(pair: Pair) -> Json:
    return {"from": pair[0], "to": pair[1]}


def as_text(report: Report, *, strict: bool, before: bool) -> str:
    """Failures come last, where a terminal leaves them in view."""
    failures = report.failures(strict=strict)
    findings = sorted(report.findings, key=lambda finding: finding in failures)
    paragraphs = [_paragraph(each, report.findings[each], fails=each in failures) for each in findings]
    if before:
        verdict = "were not found to have" if failures else "have"
        summary = f"{report.stack}: the current credentials {verdict} all the permissions to deploy it."
    else:
        summary = _summary(report, len(failures))
    return "\n\n".join([*map(_held, report.held), *paragraphs, summary])


def _held(hold: Hold) -> str:
    where = (
        f"version {hold.version}, which {', '.join(hold.deployments)} serves" if hold.version else "its draft"
    )
    age = f" Age: {hold.days} day{'s' * (hold.days != 1)}, since {hold.since[:10]}." if hold.since else ""
    return (
        f"held [grant] {hold.role} on {hold.on}\n"
        f"  {hold.member} keeps it for the tool {hold.tool} of {hold.app}, in {where}.{age}\n"
        "  If this stack made it, the first `pulumi up` after that use ends removes it."
    )


def _paragraph(finding: Finding, pairs: tuple[Pair, ...], *, fails: bool) -> str:
    status = finding.status if fails else f"{finding.status}, tolerated"
    lines = [f"{status} [{finding.link}] {finding.subject}", finding.cause]
    if pairs:
        named = ", ".join(f"{source} -> {target}" for source, target in pairs[:_NAMED_CONNECTIONS])
        rest = len(pairs) - _NAMED_CONNECTIONS
        lines.append(f"Affects: {named}" + (f" and {rest} more" if rest > 0 else ""))
    return "\n  ".join([*lines, f"Fix: {finding.fix}"])


def _summary(report: Report, failures: int) -> str:
    count = Counter(report.statuses().values())
    others = "".join(f", {count[each]} {each}" for each in ("broken", "drifted", "unknown") if count[each])
    sentences = [f"{report.stack}: {count['ok']} of {len(report.connections)} connections ok{others}."]
    if report.answered:
        ways = (
            f"{len(report.through_app)} through an app, {len(report.answered - report.through_app)} directly"
        )
        sentences.append(f"Remotes that answered the probe: {ways}.")
    if report.listed:
        sentences.append(f"OpenAPI toolsets listed, and not called: {len(report.listed)}.")
    if report.held:
        sentences.append(f"Grants held: {len({(each.on, each.role, each.member) for each in report.held})}.")
    tolerated = len(report.findings) - failures
    if report.findings:
        sentences.append(
            f"Findings: {failures} failing" + (f", {tolerated} tolerated." if tolerated else ".")
        )
    return " ".join(sentences if report.findings else [*sentences, "No findings."])
