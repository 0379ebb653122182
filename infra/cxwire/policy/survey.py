"""A project's stacks, run offline and judged together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from cxwire.errors import InputError
from cxwire.policy.inventory import Docket, Inventory
from cxwire.policy.judge import Finding, Judge
from cxwire.policy.offline import Recordings, record_all
from cxwire.wiring import Known, ProjectNumber, Wiring, load_wiring


@dataclass(frozen=True, kw_only=True)
class Survey:
    """Each stack is in `inventories`, or else in `failures`. `printed` is what their programs printed."""

    inventories: dict[str, Inventory]
    failures: dict[str, InputError]
    printed: list[str]

    def docket(self, own: Inventory) -> Docket:
        """All learn each other's project numbers, so that a service agent has one name among them."""
        others = [each for name, each in self.inventories.items() if name != own.name]
        numbers = {ref: n for each in (*others, own) for ref, n in _stated(each.declared).items()}
        unseen = [(f"the stack {name}", "It does not run, so it was not compared.") for name in self.failures]
        return Docket(
            own=replace(_knowing(own, numbers), unseen=[*own.unseen, *unseen]),
            others=[_knowing(each, {**numbers, **own.known}) for each in others],
        )

    def findings(self, only: str | None = None) -> list[Finding]:
        """Of all stacks; or of `only`, with what the others do to it."""
        if failures := [error for name, error in self.failures.items() if only in (None, name)]:
            raise InputError.of(problem for error in failures for problem in error.problems)
        found: list[Finding] = []
        for name in [only] if only else self.inventories:
            docket = self.docket(self.inventories[name])
            found += Judge(docket).everything()
            for other in docket.others if only else ():
                found += Judge(Docket(own=other, others=[docket.own])).across()
        return sorted(found, key=lambda each: (each.stack, each.location, each.subject, each.rule))


def survey(root: Path, names: Iterable[str], started: Recordings | None = None) -> Survey:
    """`started` is the result of `record_all` for the same stacks."""
    names = list(dict.fromkeys(names))
    recordings = started or record_all(root, names)  # the stacks load while their programs run
    inventories, failures, printed = {}, {}, []
    for name in names:
        try:
            wiring = load_wiring(name, root)
        except InputError as error:
            failures[name] = error
        recording = next(recordings)
        if name in failures:
            continue
        if isinstance(recording, InputError):
            failures[name] = recording
        else:
            inventories[name] = Inventory(
                declared=wiring, resources=recording.resources, unseen=recording.unseen, files=recording.files
            )
            printed += [recording.printed] if recording.printed else []
    return Survey(inventories=inventories, failures=failures, printed=printed)


def _stated(wiring: Wiring) -> Known:
    return {ProjectNumber(p.id): p.number for p in wiring.projects if p.number}


def _knowing(inventory: Inventory, numbers: Known) -> Inventory:
    return replace(inventory, known={**numbers, **_stated(inventory.declared), **inventory.known})
