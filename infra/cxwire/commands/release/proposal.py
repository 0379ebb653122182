"""What a release would do, and what speaks against it, as a pure function of what is live."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from cxwire.commands.release.changes import AppChange, changes
from cxwire.errors import CxwireError, InputError, Problem
from cxwire.estate import DRAFT, Estate, Version, ask, served_by, uses_in
from cxwire.estate.access import Access, access_without_state
from cxwire.estate.bodies import DeploymentBody
from cxwire.estate.links.versions import findings_in, stale_reference
from cxwire.estate.needs import User
from cxwire.output import Finding
from cxwire.text import quoted, suggestion
from cxwire.wiring import Grant, Wiring
from cxwire.wiring.values import ResourceName

MAX_VERSIONS = 200
_WARN_FROM = 180
_VERSIONS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class ReleaseRequest:
    """What the user asked for. `app` is a key in the stack, and `to` a version, or None for the draft."""

    wiring: Wiring
    others: Sequence[Wiring] = ()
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
    def app_name(self) -> ResourceName:
        return self.wiring.studio[self.app].name

    @property
    def deployment(self) -> str:
        return str(self.wiring.studio[self.app].deployment)

    @property
    def deployment_name(self) -> ResourceName:
        return self.app_name.child("deployments", self.deployment)


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """A release that is ready to be confirmed, unless it has `problems`.

    `deployment` is None if it has to be created. `candidate` is the draft if a version has to be made.
    `stranded` names the tools of the version now served that lose their access at the next `up`.
    """

    request: ReleaseRequest
    deployment: DeploymentBody | None
    candidate: Version
    changes: tuple[AppChange, ...] = ()
    findings: tuple[Finding, ...] = ()
    stranded: tuple[str, ...] = ()

    @property
    def problems(self) -> list[Problem]:
        return [each.problem for each in self.findings if each.fails]

    @property
    def warnings(self) -> list[Problem]:
        return [each.problem for each in self.findings if not each.fails]

    @property
    def deployment_label(self) -> str:
        return (self.deployment or {}).get("displayName") or self.request.deployment

    def label(self, version: str) -> str:
        """A version's name in the console. Its id is added if another has that name too."""
        names = _version_names(self.candidate.estate, self.request.app_name)
        name = names.get(version) or version
        return f"{name} ({version})" if list(names.values()).count(name) > 1 else name

    @property
    def served(self) -> tuple[str, ...]:
        return served_by(self.deployment) if self.deployment else ()

    @property
    def previous(self) -> str | None:
        """The version to go back to."""
        return next((each for each in self.served if each not in (DRAFT, self.candidate.id)), None)

    @property
    def split(self) -> Mapping[str, int]:
        """The percentage of traffic that each version gets, while a split lasts."""
        split = (self.deployment or {}).get("experimentConfig", {}).get("versionRelease", {})
        shares = () if split.get("state") in ("DONE", "EXPIRED") else split.get("trafficAllocations", ())
        return {
            ResourceName(each.get("appVersion", "")).id or DRAFT: each.get("trafficPercentage", 0)
            for each in shares
        }

    @property
    def unchanged(self) -> bool:
        return not self.candidate.is_draft and self.served == (self.candidate.id,) and not self.split


def propose(request: ReleaseRequest, estate: Estate) -> Proposal:
    app = request.app_name
    if estate[ask.app(app)] is None:
        raise CxwireError(f"The app {app} does not exist.", "Correct the stack, or run `pulumi up` first.")
    deployment = estate[ask.deployment(request.deployment_name)]
    served = [Version(estate, app, each) for each in (served_by(deployment) if deployment else ())]
    old = served[0] if served else None
    candidate = _of_draft(estate, app, old) if request.to is None else _named(estate, app, request.to)
    proposal = Proposal(request=request, deployment=deployment, candidate=candidate)
    if proposal.unchanged:
        return proposal
    access = access_without_state(request.wiring, request.others, estate)
    return replace(
        proposal,
        changes=tuple(changes(old, candidate)),
        findings=(
            *_broken_links(access, candidate),
            *_stale_references(proposal, old),
            *_obstacles(proposal),
        ),
        stranded=_stranded(access, proposal),
    )


def _broken_links(access: Access, version: Version) -> Iterator[Finding]:
    for use, each in findings_in(access, version):
        # Allowed origins may count only inside a perimeter, and no read could settle that.
        doubtful = (each.severity, each.rule) == ("unknown", "origin")
        cause = f"The tool {use.label} needs {each.subject}. {each.cause}"
        yield replace(each, cause=cause, tolerated=each.tolerated or doubtful)


def _stale_references(proposal: Proposal, old: Version | None) -> Iterator[Finding]:
    """Those to a tool that is adopted, or that this release renames. They never bar the way back."""
    request, version = proposal.request, proposal.candidate
    adopted = {tool.name for tool in request.wiring.all_tools if tool.adopt}
    earlier = {use.name.in_app: use.label for use in uses_in(old)} if old else {}
    agents = {each["name"]: each.get("displayName") or each["name"].id for each in version.agents}
    for use in uses_in(version):
        renamed = earlier.get(use.name.in_app, use.label) != use.label
        if (renamed or use.name in adopted) and (found := stale_reference(use, version)):
            cause = (
                f"The agent {agents[ResourceName(found.subject)]} may never call {use.label}. {found.cause}"
            )
            yield replace(found, cause=cause, tolerated=request.to is not None)


def _obstacles(proposal: Proposal) -> Iterator[Finding]:
    request, candidate = proposal.request, proposal.candidate
    if proposal.split and not request.end_split:
        shares = ", ".join(f"{share}% to {proposal.label(each)}" for each, share in proposal.split.items())
        yield Finding(
            severity="error",
            rule="split",
            subject=request.deployment_name,
            cause=f"{proposal.deployment_label} splits its traffic: {shares}.",
            fix="Add `--end-split` to send all of it to one version, or end the split in the console.",
        )
    count = len(candidate.estate[ask.versions(request.app_name)])
    if candidate.is_draft and count + 1 >= _WARN_FROM:
        yield Finding(
            severity="error" if count >= MAX_VERSIONS else "advice",
            rule="versions",
            subject=request.app_name,
            cause=f"The app has {count} versions, and CES allows {MAX_VERSIONS}.",
            fix="Delete, in the console, old ones that nothing serves. cxwire never deletes a version.",
        )


def _version_names(estate: Estate, app: str) -> dict[str, str]:
    """Each version's display name, or "", by its id. The newest is first."""
    listed = sorted(estate[ask.versions(app)], key=lambda each: each.get("createTime", ""))
    return {each["name"].id: each.get("displayName", "") for each in reversed(listed)}


def _of_draft(estate: Estate, app: str, served: Version | None) -> Version:
    """The draft, unless the served or the newest version equals it, as after an interrupted release."""
    draft = Version(estate, app)
    newest = [Version(estate, app, each) for each in list(_version_names(estate, app))[:1]]
    made = (each for each in (served, *newest) if each and each.body)
    return next((each for each in made if not changes(each, draft)), draft)


def _named(estate: Estate, app: str, typed: str) -> Version:
    names = _version_names(estate, app)
    wanted = estate.by_id(typed).removeprefix(f"{app}/versions/")
    matches = [wanted] if wanted in names else [key for key, name in names.items() if name and name == typed]
    if len(matches) != 1:
        cause = f"The app has {'several versions' if matches else 'no version'} named {quoted(typed)}."
        offered = (matches or list(names))[:_VERSIONS_NAMED]
        choices = ", ".join(
            each if names[each] in ("", each) else f"{each} ({names[each]})" for each in offered
        )
        raise InputError(
            cause, f"Give an id, such as: {choices}." if names else "Leave out `--to` to make one."
        )
    return Version(estate, app, matches[0])


def _stranded(access: Access, proposal: Proposal) -> tuple[str, ...]:
    """The tools of the previous version with an undeclared grant that nothing will hold after the release."""
    if not proposal.previous:
        return ()
    app, deployment = proposal.request.app_name, proposal.request.deployment
    old = Version(access.estate, app, proposal.previous)
    needed = {check for use in uses_in(proposal.candidate) for check in access.checks(app, use)}

    def leaves(user: User) -> bool:
        unserved = user.version == old and user.deployments == (deployment,)
        return unserved and not needed.issuperset(access.checks(app, user.use))

    stranded = {
        user.use
        for row in access.undeclared_in_use()
        if isinstance(grant := row.subject, Grant) and not any(each.passes_with(grant) for each in needed)
        if all(map(leaves, row.holders))
        for user in filter(leaves, row.users)
    }
    return tuple(use.label for use in uses_in(old) if use in stranded)
