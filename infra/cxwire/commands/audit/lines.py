"""What an audit lists."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from cxwire.commands.verify.findings import Hold
from cxwire.wiring.model import Waiver
from cxwire.wiring.values import Member

Status = Literal["finding", "held", "waived", "declared", "google"]
ANYWHERE = "anywhere"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What is made of one grant or one destination. `subject` is what a waiver of it names."""

    status: Status
    subject: str
    fix: str = ""
    waived: str = ""


class Inbound(NamedTuple):
    """One member's way to call or read one target. `through` has the accounts that it acts as, in order."""

    target: str
    member: Member
    role: str
    on: str
    condition: str
    through: tuple[str, ...]
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Outbound:
    """One way out of an app. `url` is an address, a resource's name or `ANYWHERE`; `via` is a bridge."""

    app: str
    tool: str
    type: str
    url: str
    auth: str
    variables: tuple[str, ...]
    via: str | None
    served_by: tuple[str, ...]
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Audit:
    """`unknown` says, in sentences, what may hide more. `gone` is what an earlier snapshot had besides."""

    stack: str
    inbound: tuple[Inbound, ...]
    outbound: tuple[Outbound, ...]
    unknown: tuple[str, ...] = ()
    held: tuple[Hold, ...] = ()
    unused_waivers: tuple[Waiver, ...] = ()
    gone: "Audit | None" = None

    @property
    def findings(self) -> set[Verdict]:
        verdicts = (line.verdict for lines in (self.inbound, self.outbound) for line in lines)
        return {each for each in verdicts if each.status == "finding"}

    def passes(self, *, strict: bool = False) -> bool:
        return not self.findings and not (strict and self.unknown)
