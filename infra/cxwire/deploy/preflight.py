"""What is decided before any resource is registered, so that a refusal leaves nothing half made."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cxwire.cloud.errors import tolerating
from cxwire.cloud.session import Session
from cxwire.deploy.claims import Claims, described, is_live
from cxwire.deploy.earlier import LEDGER, Earlier, Recorded
from cxwire.deploy.letting_go import UNREAD, Departures, Holds
from cxwire.deploy.namesakes import Namesakes, looking_for
from cxwire.deploy.records import Ledger, record_of
from cxwire.deploy.subjects import Thing, subject_of
from cxwire.errors import CxwireError, FileError, Problem
from cxwire.estate import Estate, Query, UnreadableError, ask, read, read_for
from cxwire.wiring import Grant, Known, ProjectNumber, Resource, Wiring
from cxwire.wiring.owned import Account, CreatedApp, Engine, Owned
from cxwire.wiring.unknowns import EarlierId


@dataclass(frozen=True, kw_only=True)
class Course:
    """What a run is to do besides what the wiring says.

    `new` has the subjects that are not in the state. What is `carried` is registered as the state has it:
    it is held, or has become someone else's. The guard removes what is in `removing`. `unread` accounts may
    or may not exist. A `failure` is reported once all else is done.
    """

    wiring: Wiring
    earlier: Earlier = field(default_factory=Earlier)
    ledger: Ledger = field(default_factory=Ledger)
    new: Collection[str] = ()
    carried: Collection[Recorded] = ()
    removing: Collection[Recorded] = ()
    withdraws: bool = False
    imports: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    unread: Collection[Account] = ()
    warnings: Collection[str] = ()
    failure: CxwireError | None = None


@dataclass(frozen=True)
class _Survey:
    """What the live projects say of the things that the stack declares."""

    namesakes: Namesakes
    claims: Claims
    refusals: list[UnreadableError]
    unread: list[Account]


def first_course(wiring: Wiring) -> Course:
    """The course on empty projects, for which nothing is read."""
    grants = [grant for grant in wiring.grants if grant.kept_on_destroy or grant.hand_over]
    things: tuple[Thing, ...] = (
        *grants,
        *filter(_is_kept, wiring.owned),
        *(t for t in wiring.all_tools if t.hand_over),
    )
    return Course(wiring=wiring, ledger=Ledger(kept=sorted(map(subject_of, things))))


def preflight(wiring: Wiring, earlier: Earlier, owner: str, *, preview: bool = False) -> Course:
    """Only reads. Raises `CxwireError` for what must stop the run."""
    session = Session()
    asked = [*map(ask.project, wiring.numbered_projects), *(looking_for(each)[0] for each in wiring.owned)]
    estate = read(session, [*asked, *_manual_keys(wiring).values()])
    ids: Known = {key: value for key, value in earlier.known.items() if key in wiring.earlier_ids}
    wiring = wiring.knowing({**_numbers(wiring, estate), **ids})

    surveying = partial(_survey, wiring, earlier, owner)
    found = surveying(estate := read_for(session, surveying, known=estate))
    # Whoever may only preview need not be able to read these.
    refused = [each.problems[0] for each in found.refusals if not (preview and each.refusal.code == 403)]
    if problems := [*found.namesakes.problems, *found.claims.problems, *refused]:
        raise CxwireError.of(problems)

    tools = [tool for tool in wiring.all_tools if tool.managed]
    things: list[Thing] = [*wiring.owned, *tools, *(grant for grant in wiring.grants if not grant.manual)]
    declared = set(map(subject_of, things))
    released = _still_there(session, earlier, _released(wiring, earlier))
    engines: Known = {key: value for key, value in earlier.known.items() if not isinstance(key, EarlierId)}
    departures = Departures(wiring.knowing(engines), earlier, declared | {*_released(wiring, earlier)})
    projects = sorted({*wiring.service_agents, *earlier.ledger.projects})
    holds = departures.holds(
        session, projects, [t.name for t in tools if subject_of(t) not in found.claims.kept]
    )
    holds = replace(
        holds, users={key: holds.users[key] for key in _still_there(session, earlier, holds.users)}
    )
    if holds.error and LEDGER not in earlier and not preview:  # only a saved ledger can fail a run at its end
        raise holds.error
    refusals = list(departures.refusals(holds.users))
    with tolerating(403) if preview else contextlib.nullcontext():
        # An engine that this run begins to hold is judged now too, before a new one takes its calls.
        refusals += departures.lost_sessions(session, holds.users.keys() & earlier.ledger.held.keys())
    if refusals:
        raise CxwireError.of(refusals)

    ledger = Ledger(
        owner=owner,
        projects=projects if holds.users else sorted(wiring.service_agents),
        kept=[*found.claims.kept, *released, *(subject_of(each) for each in wiring.owned if _is_kept(each))],
        adopted=sorted(found.claims.adopted),
        disposable=[subject_of(each) for each in wiring.owned_of(Engine) if each.disposable],
        callers=[subject_of(grant) for grant in wiring.grants if grant.is_for_callers and not grant.manual],
        protected=[
            subject_of(app)
            for app in wiring.owned_of(CreatedApp)
            if app.on_removal == "refuse" and not app.hand_over
        ],
        making=found.claims.making
        | {k: record_of(g) for k, g in departures.abandoned.items() if k in holds.users},
        held=dict(holds.users),
        abandoned=[record_of(grant) for key, grant in departures.abandoned.items() if key not in holds.users],
        duplicates=found.namesakes.duplicates,
    )
    return Course(
        wiring=wiring,
        earlier=earlier,
        ledger=earlier.next_ledger(ledger, declared | {*released}),
        new=declared - earlier.resources.keys() if earlier.seen else (),
        carried=[earlier.resources[key] for key in (*holds.users, *released) if key in earlier],
        removing=departures.adopted(holds.users),
        withdraws=bool(departures.holdable.keys() - holds.users.keys())
        or departures.exchanges_a_callers_grant,
        imports=found.namesakes.imports,
        unread=found.unread,
        warnings=[*_about_arrivals(wiring, estate, found), *_about_departures(departures, holds)],
        failure=holds.error,
    )


def _is_kept(owned: Owned) -> bool:
    """A secret's own provider decides whether it is deleted."""
    return bool(owned.hand_over) or (isinstance(owned, CreatedApp) and owned.on_removal == "keep")


def _survey(wiring: Wiring, earlier: Earlier, owner: str, estate: Estate) -> _Survey:
    """It carries on past what it cannot read, so that all its questions are asked together."""
    absent = {
        resource
        for each in wiring.owned
        if (resource := getattr(each, "resource", None) or getattr(each, "repository", None))
        and not estate.found(looking_for(each)[0])
    }
    found = _Survey(Namesakes(earlier, owner), Claims(earlier, absent), [], [])
    checks: list[tuple[Callable[[Any, Estate], None], object]] = [
        *((found.namesakes.judge, each) for each in wiring.owned),
        *((found.claims.grant, each) for each in wiring.grants if not each.manual),
        *((found.claims.tool, each) for each in wiring.all_tools if each.managed),
        *(
            (found.claims.agents, each)
            for each in wiring.all_tools
            if each.managed and not wiring.studio[each.app_key].created
        ),
    ]
    for check, thing in checks:
        try:
            check(thing, estate)
        except UnreadableError as error:
            found.refusals.extend([] if error.refusal.api_disabled else [error])
            found.unread.extend([thing] if isinstance(thing, Account) else [])
    return found


def _released(wiring: Wiring, earlier: Earlier) -> list[str]:
    """What the stack made and still names, but now leaves to others: manual grants, and a bundle's tools."""
    named: list[Thing] = [
        *(g for g in wiring.grants if g.manual),
        *(t for t in wiring.all_tools if not t.managed),
    ]
    bundles = tuple(f"{app.name}/agents/" for app in wiring.studio.values() if not app.managed)
    attachments = [
        key for key, each in earlier.resources.items() if each.outputs.get("agent", "").startswith(bundles)
    ]
    return [subject for subject in (*map(subject_of, named), *attachments) if subject in earlier]


def _still_there(session: Session, earlier: Earlier, subjects: Collection[str]) -> list[str]:
    """Less what someone has removed by hand, which a refresh would otherwise make again."""

    def there(estate: Estate, subject: str) -> bool:
        needed = earlier.resources[subject].removes if subject in earlier else None
        try:
            if isinstance(needed, Grant):
                return is_live(estate, needed)
            return not isinstance(needed, Resource) or bool(estate[ask.resource(needed)])
        except UnreadableError:
            return True

    def those(estate: Estate) -> list[str]:
        return [subject for subject in subjects if there(estate, subject)]

    return those(read_for(session, those))


def _manual_keys(wiring: Wiring) -> dict[str, Query[Any]]:
    manual = (each for each in wiring.secrets.values() if each.source == "manual")
    return {each.id: ask.secret_version(f"{each.resource.name}/versions/latest") for each in manual}


def _about_arrivals(wiring: Wiring, estate: Estate, found: _Survey) -> Iterator[str]:
    yield from found.claims.warnings
    for name, question in _manual_keys(wiring).items():
        if (answer := estate.answer(question)) is None or getattr(answer, "api_disabled", False):
            yield f"The secret {name} is empty. After `up`, run `cxwire secret set {name} -s {wiring.stack}`."
    for url in found.namesakes.duplicates:
        yield f"{url} is a duplicate that a repeated request made. `pulumi up` deletes it."
    for options in found.namesakes.imports.values():
        yield (
            f"An interrupted run left {options['import_']} outside the state, or it was handed over. It is "
            "imported as it is: run `pulumi up` once more to apply the stack's settings to it."
        )


def _about_departures(departures: Departures, holds: Holds) -> Iterator[str]:
    def name(subject: str) -> str:
        needed = departures.holdable[subject]
        return described(needed) if isinstance(needed, Grant) else str(getattr(needed, "label", needed))

    for subject, users in holds.users.items():
        ending = "" if users == [UNREAD] else " The first `up` after that use ends removes it."
        yield f"Held: {name(subject)}, for {'; '.join(users)}.{ending}"
    for subject in sorted({*departures.earlier.ledger.kept} - {*departures.staying}):
        recorded = departures.earlier.resources.get(subject)
        if recorded and isinstance(grant := recorded.removes, Grant) and not grant.kept_on_destroy:
            yield (
                f"{described(grant)} leaves the stack, and stays in place: it is not this stack's to revoke."
            )
    for each in departures.adopted(holds.users):
        if each.tool or each.removes:
            yield f"{each.tool or name(each.subject)} was adopted. Its entry is gone, so `up` removes it."
    for subject in departures.abandoned.keys() - holds.users.keys():
        yield (
            f"An interrupted run may have made {described(departures.abandoned[subject])}. "
            "`pulumi up` revokes it."
        )


def _numbers(wiring: Wiring, estate: Estate) -> Known:
    """A stated number that is wrong would name a stranger's service agent."""
    for project in sorted(wiring.numbered_projects):
        if estate[ask.project(project)] is None:
            raise CxwireError(f"The project {project} does not exist.", "Correct its `id` under `projects`.")
    if wrong := [
        Problem(
            wiring.locate("projects", each.key, "number"),
            f"The number of {each.id} is {estate.numbers[each.id]}, not {each.number}.",
            f"Nothing was granted. Write `number: {estate.numbers[each.id]}`, or correct the id.",
        )
        for each in wiring.projects
        if each.number and estate.numbers.get(each.id, each.number) != each.number
    ]:
        raise FileError(wrong)
    stated = {each.id for each in wiring.projects if each.number}
    return {
        ProjectNumber(project): number for project, number in estate.numbers.items() if project not in stated
    }
