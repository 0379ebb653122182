"""What `verify` found, and how that is printed."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cxwire.estate.links.held import Hold
from cxwire.output import Block, Bullet, Finding, Paragraph, Phrase, Text, count, joined

Pair = tuple[str, str]
"""A connection: who calls, and what is called."""

_PROPAGATING = ("api", "service-agent", "account", "grant", "custom-role", "target", "probe", "permission")
_LASTING = ("protocol", "remote-unread")
_NAMED_CONNECTIONS = 5


@dataclass(frozen=True, kw_only=True)
class Verification:
    """What `verify` found. `findings` has the connections that each one affects.

    `answered` names the remotes that answered a probe, and `through_app` those that an app's tool reached.
    `listed` names the OpenAPI toolsets whose operations CES listed, for which it asks no server.
    `unchanged` names the remotes that serve what is committed; it is None if they were not compared.
    """

    stack: str
    findings: Mapping[Finding, tuple[Pair, ...]]
    connections: tuple[Pair, ...] = ()
    held: tuple[Hold, ...] = ()
    any_tool: tuple[Pair, ...] = ()
    """The calls to an MCP server on which nothing limits the tools that can be run."""
    answered: frozenset[str] = frozenset()
    through_app: frozenset[str] = frozenset()
    listed: frozenset[str] = frozenset()
    unchanged: frozenset[str] | None = None

    def failures(self, *, strict: bool = False) -> list[Finding]:
        return [each for each in self.findings if (each.fails_strictly if strict else each.fails)]

    def statuses(self) -> dict[Pair, str]:
        """The worst status that each connection has, or `ok`."""
        statuses = dict.fromkeys(self.connections, "ok")
        for status in ("drifted", "unknown", "broken"):
            for finding, pairs in self.findings.items():
                statuses |= dict.fromkeys(pairs if finding.severity == status else (), status)
        return statuses

    @property
    def may_settle(self) -> bool:
        """Whether a failure is of a kind that Google takes minutes to show as repaired."""
        return any(
            each.rule in _PROPAGATING or (each.severity == "unknown" and each.rule not in _LASTING)
            for each in self.failures()
        )

    def json(self, *, strict: bool) -> dict[str, object]:
        return {
            "stack": self.stack,
            "ok": not self.failures(strict=strict),
            "connections": [_ends(pair) | {"status": status} for pair, status in self.statuses().items()],
            "findings": [
                finding.json("status", "link", "subject", "cause", "fix", "tolerated")
                | {"affects": [_ends(pair) for pair in pairs]}
                for finding, pairs in self.findings.items()
            ],
            "held": [hold.json() for hold in self.held],
            "any_tool": [_ends(pair) for pair in self.any_tool],
            "answered": sorted(self.answered),
            "through_app": sorted(self.through_app),
            "listed": sorted(self.listed),
        } | ({} if self.unchanged is None else {"unchanged": sorted(self.unchanged)})

    def document(self, *, strict: bool, before: bool) -> list[Block]:
        """Failures come last, where a terminal leaves them in view."""
        failures = set(self.failures(strict=strict))
        findings = sorted(self.findings, key=lambda finding: finding in failures)
        if before:
            verdict = "were not found to have" if failures else "have"
            summary = f"the current credentials {verdict} all the permissions to deploy it."
        else:
            summary = self._summary(len(failures))
        return [
            *(Bullet(Phrase("note [operations] {} -> {}: any tool can be run.", *p)) for p in self.any_tool),
            *map(_held, self.held),
            *(_finding(each, self.findings[each], fails=each in failures) for each in findings),
            Paragraph(Phrase("{}: {}", self.stack, Phrase(summary))),
        ]

    def _summary(self, failures: int) -> str:
        tally = Counter(self.statuses().values())
        others = "".join(
            f", {tally[each]} {each}" for each in ("broken", "drifted", "unknown") if tally[each]
        )
        sentences = [f"{tally['ok']} of {len(self.connections)} connections ok{others}."]
        if self.answered:
            ways = f"{len(self.through_app)} through an app, {len(self.answered - self.through_app)} directly"
            sentences.append(f"Remotes that answered the probe: {ways}.")
        if self.listed:
            sentences.append(f"OpenAPI toolsets listed, and not called: {len(self.listed)}.")
        if self.unchanged is not None:
            sentences.append(f"Remotes that serve what is committed: {len(self.unchanged)}.")
        if self.held:
            sentences.append(
                f"Grants held: {len({(each.on, each.role, each.member) for each in self.held})}."
            )
        tolerated = f", {len(self.findings) - failures} tolerated" if len(self.findings) > failures else ""
        sentences.append(f"Findings: {failures} failing{tolerated}." if self.findings else "No findings.")
        return " ".join(sentences)


def gathered(found: Iterable[tuple[Finding, Iterable[Pair]]]) -> dict[Finding, tuple[Pair, ...]]:
    """Each finding once and in order, with all the connections that it affects."""
    affected: dict[Finding, set[Pair]] = {}
    for finding, pairs in found:
        affected.setdefault(finding, set()).update(pairs)
    return {finding: tuple(sorted(affected[finding])) for finding in sorted(affected)}


def _ends(pair: Pair) -> dict[str, str]:
    return {"from": pair[0], "to": pair[1]}


def _held(hold: Hold) -> Bullet:
    age = Phrase(f" Age: {count(hold.days or 0, 'day')}, since {hold.since[:10]}." if hold.since else "")
    return Bullet(
        Phrase("held [grant] {} on {}", hold.role, hold.on),
        [
            Phrase(
                "{} keeps it for the tool {} of {}, in {}.{}",
                hold.member,
                hold.tool,
                hold.app,
                hold.place,
                age,
            ),
            Phrase("If this stack made it, the first `pulumi up` after that use ends removes it."),
        ],
    )


def _finding(finding: Finding, pairs: tuple[Pair, ...], *, fails: bool) -> Bullet:
    status = finding.severity if fails else f"{finding.severity}, tolerated"
    lines: list[Text] = [finding.cause]
    if pairs:
        named = joined((Phrase("{} -> {}", *pair) for pair in pairs), most=_NAMED_CONNECTIONS)
        lines.append(Phrase("Affects: {}", named))
    lines.append(Phrase("Fix: {}", finding.fix))
    return Bullet(Phrase("{} {}", Phrase(f"{status} [{finding.rule}]"), finding.subject), lines)
