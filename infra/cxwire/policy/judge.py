"""Applies the rules, and then the stack's waivers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from cxwire.document import KeyPath
from cxwire.errors import Location
from cxwire.policy.bindings import made_early
from cxwire.policy.inventory import Docket, Item
from cxwire.policy.owned import owned_by
from cxwire.policy.places import places
from cxwire.policy.registered import ROOT, Registered
from cxwire.policy.rules import BROAD_WAIVER, HELD, RULES, UNSEEN, UNUSED_WAIVER, Rule
from cxwire.policy.unknown import Undecided
from cxwire.policy.waivers import AUDIT_RULES, accepts, concerns, too_broad
from cxwire.text import suggestion


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`severity` is the rule's, or `unknown` if it could not be judged. `waived` is the waiver's reason."""

    stack: str
    rule: str
    severity: str
    subject: str
    message: str
    reason: str
    fix: str
    location: Location
    waived: str | None

    @property
    def fails(self) -> bool:
        return self.severity == "error" and not self.waived


class Judge:
    def __init__(self, docket: Docket) -> None:
        self._docket, self._own = docket, docket.own
        self._used_waivers: set[int] = set()
        self._held: dict[str, str] = {}
        for resource in self._own.resources:
            self._note_hold(resource)

    def _note_hold(self, resource: Registered) -> None:
        """Only a deployment holds anything, so offline a ledger that says so excuses nothing."""
        if self._own.deploying and resource.kind == "cxwire.Ledger":
            held = resource.get("held") or {}
            self._held |= {subject: f"It is held for {'; '.join(users)}." for subject, users in held.items()}

    def resource(self, resource: Registered) -> Iterator[Finding]:
        """What can be said of one resource before it is created."""
        self._note_hold(resource)
        items = [*self._own.items_of(resource), *made_early(resource, self._own.ids)]
        return self._items(((resource, item) for item in items), RULES)

    def across(self) -> Iterator[Finding]:
        return self._items(self._own.items, [rule for rule in RULES if rule.across])

    def everything(self) -> list[Finding]:
        found = list(self._items(self._own.items, RULES))
        for rule in RULES:
            for subject, verdict in rule.whole(self._own) if rule.whole else ():
                makers = (resource for resource, item in self._own.items if item.subject == subject)
                maker = max(makers, key=lambda each: (bool(each.secrets), bool(each.source)), default=None)
                found.append(self._finding(rule, subject, verdict, maker))
        found += [self._finding(UNSEEN, subject, Undecided(why)) for subject, why in self._own.unseen]
        return list(dict.fromkeys([*found, *self._unused_waivers()]))

    def _items(self, items: Iterable[tuple[Registered, Item]], rules: Iterable[Rule]) -> Iterator[Finding]:
        for resource, item in items:
            yield from self._item(item, resource, rules)
            if resource.kind == ROOT:  # it comes first, so the pack judges these before anything is made
                for handed in self._own.handed_over():
                    yield from self._item(handed, None, [rule for rule in rules if rule.handed_over])

    def _item(self, item: Item, resource: Registered | None, rules: Iterable[Rule]) -> Iterator[Finding]:
        held = resource and self._held and self._held.get(resource.subject)
        if held and not isinstance(item, Registered):
            yield self._finding(HELD, item.subject, held, resource)
        for rule in rules:
            if held and rule.spares_held:
                continue
            if check := rule.each.get(type(item)):
                verdict: str | Undecided | None
                try:
                    verdict = check(item, self._docket)
                except Undecided as undecided:
                    verdict = undecided
                if verdict:
                    owned = owned_by(item, self._own.ids) if isinstance(item, Registered) else None
                    yield self._finding(rule, (owned or item).subject, verdict, resource)

    def _finding(
        self, rule: Rule, subject: str, verdict: str | Undecided, resource: Registered | None = None
    ) -> Finding:
        stack = self._own.declared
        shown = resource.masked(subject) if resource else subject
        waivers = {
            index: waiver
            for index, waiver in enumerate(stack.waivers)
            if waiver.rule == rule.id
            and concerns(waiver.subject, subject, shown, deploying=self._own.deploying)
        }
        self._used_waivers.update(waivers)
        waived = next((each.reason for each in waivers.values() if accepts(each.subject, subject)), None)
        if waivers and not waived:
            verdict = Undecided(f"{verdict} A waiver may cover it; a part is not known yet.")
        location = (resource and resource.source) or stack.locate(*self._places.get(subject, ()))
        return Finding(
            stack=stack.stack,
            rule=rule.id,
            severity="unknown" if isinstance(verdict, Undecided) else rule.severity,
            subject=shown,
            message=resource.masked(str(verdict)) if resource else str(verdict),
            reason=rule.reason,
            fix=rule.fix,
            location=location,
            waived=waived,
        )

    def _unused_waivers(self) -> Iterator[Finding]:
        stack, ids = self._own.declared, [*(rule.id for rule in RULES), *AUDIT_RULES]
        for index, waiver in enumerate(stack.waivers):
            if index not in self._used_waivers and waiver.rule not in AUDIT_RULES:
                rule, message = UNUSED_WAIVER, f"No finding of {waiver.rule} has this subject."
                if why := too_broad(waiver.subject):
                    rule, message = BROAD_WAIVER, why
                elif waiver.rule not in ids:
                    message = f"There is no rule {waiver.rule}. {suggestion(waiver.rule, ids)}"
                yield Finding(
                    stack=stack.stack,
                    rule=rule.id,
                    severity=rule.severity,
                    subject=waiver.subject,
                    message=message,
                    reason=rule.reason,
                    fix=rule.fix,
                    location=stack.locate("waivers", index),
                    waived=None,
                )

    @cached_property
    def _places(self) -> dict[str, KeyPath]:
        return places(self._own)
