"""What `verify` can find."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

Status = Literal["broken", "drifted", "unknown", "unexplained"]
Link = Literal[
    "project",
    "api",
    "service-agent",
    "account",
    "app",
    "target",
    "ingress",
    "audience",
    "grant",
    "custom-role",
    "secret",
    "variable",
    "tool",
    "attachment",
    "instruction",
    "origin",
    "deployment",
    "registration",
    "extra-grant",
    "public",
    "protocol",
    "probe",
    "permission",
]
# Who calls, and what is called.
Pair = tuple[str, str]

_PROPAGATING = ("api", "service-agent", "account", "grant", "custom-role", "target", "probe", "permission")


@dataclass(frozen=True, kw_only=True, order=True)
class Finding:
    """One fault in one link.

    It names no connection, so that all those which meet it find the same thing.
    One that is `tolerated` is shown, and fails only a strict run.
    """

    status: Status = "broken"
    link: Link
    subject: str
    cause: str
    fix: str
    tolerated: bool = False


@dataclass(frozen=True, kw_only=True)
class Hold:
    """A grant that no stack declares, and a tool that still needs it. `version` is None for a draft.

    `since` is when the draft moved on, as far as CES's own times tell.
    """

    on: str
    role: str
    member: str
    app: str
    tool: str
    version: str | None
    deployments: tuple[str, ...]
    since: str | None

    @property
    def days(self) -> int | None:
        return max(0, (datetime.now(UTC) - datetime.fromisoformat(self.since)).days) if self.since else None


@dataclass(frozen=True, kw_only=True)
class Report:
    """What `verify` found. `findings` has the connections that each one affects.

    `answered` names the remotes that answered a probe, and `through_app` those that an app's tool reached.
    `listed` names the OpenAPI toolsets whose operations CES listed, for which it asks no server.
    """

    stack: str
    findings: Mapping[Finding, tuple[Pair, ...]]
    connections: tuple[Pair, ...] = ()
    held: tuple[Hold, ...] = ()
    answered: frozenset[str] = frozenset()
    through_app: frozenset[str] = frozenset()
    listed: frozenset[str] = frozenset()

    def failures(self, *, strict: bool = False) -> list[Finding]:
        return [finding for finding in self.findings if strict or not finding.tolerated]

    def statuses(self) -> dict[Pair, str]:
        """The worst status that each connection has, or `ok`."""
        statuses = dict.fromkeys(self.connections, "ok")
        for status in ("drifted", "unknown", "broken"):
            for finding, pairs in self.findings.items():
                statuses |= dict.fromkeys(pairs if finding.status == status else (), status)
        return statuses

    @property
    def may_settle(self) -> bool:
        """Whether a failure is of a kind that Google takes minutes to show as repaired."""
        return any(
            each.link in _PROPAGATING or (each.status == "unknown" and each.link != "protocol")
            for each in self.failures()
        )


def gathered(found: Iterable[tuple[Finding, Iterable[Pair]]]) -> dict[Finding, tuple[Pair, ...]]:
    affected: dict[Finding, set[Pair]] = {}
    for finding, pairs in found:
        affected.setdefault(finding, set()).update(pairs)
    return {finding: tuple(sorted(affected[finding])) for finding in sorted(affected)}


def run(command: str) -> str:
    """A fix that is one command."""
    return f"Run `{command}`."
