"""What a release would do, and what speaks against it, as a pure function of what is live."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cxwire.cloud.ces.api import last_segment
from cxwire.commands.release.changes import Change, changes
from cxwire.commands.verify.inspection import Inspection
from cxwire.commands.verify.versions import findings_in
from cxwire.errors import CxwireError, InputError, Problem
from cxwire.estate import DRAFT, Estate, Use, Version, ask, served_by, uses_in
from cxwire.estate.bodies import DeploymentBody
from cxwire.estate.needs import User, iam_checks, users_in
from cxwire.text import quoted, suggestion
from cxwire.wiring import Wiring

MAX_VERSIONS = 200
_WARN_FROM = 180
_VERSIONS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked for. `app` is the stack's key, and `to` a version's id or name; None: the draft."""

    wiring: Wiring
    app: str
    to: str | None = None
    end_split: bool = False

    def __post_init__(self) -> None:
        wiring = self.wiring
        if self.app not in wiring.studio:
            cause = f"The stack {wiring.stack} has no app {quoted(self.app)}."
            raise InputError(cause, suggestion(self.app, wiring.studio))
        if not wiring.studio[self.app].deployment:
            raise InputError(
                f"The app {self.app} names no deployment, so there is nothing to move.",
                "Add `deployment: ID` to it, run `pulumi up`, and release again.",
                wiring.locate("apps", self.app),
            )

    @property
    def app_name(self) -> str:
        return self.wiring.studio[self.app].name

    @property
    def deployment(self) -> str:
        return str(self.wiring.studio[self.app].deployment)

    @property
    def deployment_name(self) -> str:
        return f"{self.app_name}/deployments/{self.deployment}"


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """A release that is ready to be confirmed, unless it has `problems`.

    `deployment` is None if it has to be created. `candidate` is the draft if a version has to be made.
    `stranded` names the tools of the version now served whose access the stack no longer declares.
    """

    request: Request
    deployment: DeploymentBody | None
    candidate: Version
    changes: tuple[Change, ...] = ()
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    stranded: tuple[str, ...] = ()

    @property
    def served(self) -> tuple[str, ...]:
        return served_by(self.deployment) if self.deployment else ()

    @property
    def previous(self) -> str | None:
        """The version to go back to."""
        return next((each for each in self.served if each not in (DRAFT, self.candidate.id)), None)

    @property
    def split(self) -> Mapping[str, int]:
        return _split(self.deployment)

    @property
    def unchanged(self) -> bool:
        return not self.candidate.is_draft and self.served == (self.candidate.id,) and not self.split


def propose(request: Request, estate: Estate) -> Proposal:
    app = request.app_name
    if estate[ask.app(app)] is None:
        raise CxwireError(f"The app {app} does not exist.", "Correct the stack, or run `pulumi up` first.")
    deployment = estate[ask.deployment(request.deployment_name)]
    served = [Version(estate, app, each) for each in (served_by(deployment) if deployment else ())]
    old = served[0] if served else None
    candidate = _of_draft(estate, app, old) if request.to is None else _named(estate, app, request.to)
    if (idle := Proposal(request=request, deployment=deployment, candidate=candidate)).unchanged:
        return idle
    problems, warnings = link_problems(request.wiring, candidate)
    if idle.split and not request.end_split:
        shares = ", ".join(f"{share}% to {version}" for version, share in idle.split.items())
        fix = "Add `--end-split` to send all of it to one version, or end the split in the console."
        problems.append(Problem(None, f"{request.deployment} splits its traffic: {shares}.", fix))
    count = len(estate[ask.versions(app)])
    if candidate.is_draft and count + 1 >= _WARN_FROM:
        cause = f"The app has {count} versions, and CES allows {MAX_VERSIONS}."
        fix = "Delete, in the console, old ones that nothing serves. cxwire never deletes a version."
        (problems if count >= MAX_VERSIONS else warnings).append(Problem(None, cause, fix))
    return Proposal(
        request=request,
        deployment=deployment,
        candidate=candidate,
        changes=tuple(changes(old, candidate)),
        problems=tuple(problems),
        warnings=tuple(warnings),
        stranded=tuple(_stranded(request, Version(estate, app, idle.previous), candidate))
        if idle.previous
        else (),
    )


def link_problems(wiring: Wiring, version: Version) -> tuple[list[Problem], list[Problem]]:
    """What would keep the version's calls from working, and what is only worth a warning."""
    found: tuple[list[Problem], list[Problem]] = [], []
    for use, each in findings_in(Inspection(wiring, version.estate), version):
        # Such as allowed origins that count only inside a perimeter: no read could settle that.
        doubtful = each.tolerated or (each.status, each.link) == ("unknown", "origin")
        found[doubtful].append(
            Problem(None, f"The tool {use.label} needs {each.subject}. {each.cause}", each.fix)
        )
    return found


def _split(deployment: DeploymentBody | None) -> dict[str, int]:
    split = (deployment or {}).get("experimentConfig", {}).get("versionRelease", {})
    shares = () if split.get("state") in ("DONE", "EXPIRED") else split.get("trafficAllocations", ())
    return {
        last_segment(each.get("appVersion", "")) or DRAFT: each.get("trafficPercentage", 0) for each in shares
    }


def _newest_first(estate: Estate, app: str) -> list[str]:
    listed = sorted(estate[ask.versions(app)], key=lambda each: each.get("createTime", ""))
    return [last_segment(each["name"]) for each in reversed(listed)]


def _of_draft(estate: Estate, app: str, served: Version | None) -> Version:
    """The served or the newest version, if it equals the draft, as after an interrupted release."""
    draft = Version(estate, app)
    newest = [Version(estate, app, each) for each in _newest_first(estate, app)[:1]]
    made = (each for each in (served, *newest) if each and each.body)
    return next((each for each in made if not changes(each, draft)), draft)


def _named(estate: Estate, app: str, typed: str) -> Version:
    ids = _newest_first(estate, app)
    wanted = estate.by_id(typed).removeprefix(f"{app}/versions/")
    shown_as = [last_segment(v["name"]) for v in estate[ask.versions(app)] if v.get("displayName") == typed]
    matches = [wanted] if wanted in ids else shown_as
    if len(matches) != 1:
        cause = f"The app has {'several versions' if matches else 'no version'} named {quoted(typed)}."
        choices = ", ".join((matches or ids)[:_VERSIONS_NAMED])
        raise InputError(
            cause, f"Give an id, such as: {choices}." if ids else "Leave out `--to` to make one."
        )
    return Version(estate, app, matches[0])


def _stranded(request: Request, old: Version, candidate: Version) -> Iterator[str]:
    estate, app = old.estate, old.app_name
    staying = [
        *(User(use, candidate, ()) for use in uses_in(candidate)),
        *(u for u in users_in(estate, app) if u.version.is_draft or u.deployments != (request.deployment,)),
    ]
    declared = [grant for grant in request.wiring.grants if grant.member.startswith("serviceAccount:")]

    needed = {check for user in staying for check in iam_checks(estate, app, user.use)}

    def kept(use: Use) -> bool:
        return all(
            any(map(each.passes_with, declared)) or each in needed for each in iam_checks(estate, app, use)
        )

    return (use.label for use in uses_in(old) if not kept(use))
