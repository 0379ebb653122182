"""A `Wiring` beside an `Estate`, and the way in which a chain of checks is followed."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cxwire.commands.verify.findings import Finding, Link, run
from cxwire.estate import Estate, UnreadableError, Use, Version, grants_on, key_of
from cxwire.estate.needs import Regions
from cxwire.estate.versions import DRAFT
from cxwire.wiring import Grant, Resource, Wiring
from cxwire.wiring.deployer import owned_by_others
from cxwire.wiring.iam import GrantKey

Check = Callable[[], Finding | None]
Chain = Iterator[Check]

# The link that a refused read leaves unchecked, by the collection that was read.
_LINKS: dict[str, Link] = {
    "cloudresourcemanager projects": "project",
    "serviceusage services": "api",
    "iam roles": "custom-role",
    "iam serviceAccounts": "account",
    "secretmanager versions": "secret",
    "agentregistry services": "registration",
    "ces apps": "app",
    "ces agents": "attachment",
    "ces tools": "tool",
    "ces toolsets": "tool",
    "ces deployments": "deployment",
    "ces versions": "deployment",
    "ces securitySettings": "origin",
}
_LINKS_BY_VERB: dict[str, Link] = {"getIamPolicy": "grant", "testIamPermissions": "permission"}


@dataclass(frozen=True)
class Inspection:
    """What every check is given."""

    wiring: Wiring
    estate: Estate
    _policies: dict[Resource, dict[GrantKey, Grant]] = field(default_factory=dict)

    @cached_property
    def own_projects(self) -> set[str]:
        """The stack's, less those in which it changes nothing and has manual grants."""
        return {each.id for each in self.wiring.projects} - owned_by_others(self.wiring)

    @cached_property
    def regions(self) -> Regions:
        resources = (target.resource for target in self.wiring.targets.values())
        return {(each.project, each.location) for each in resources if each and each.kind == "run_service"}

    @property
    def redeploy(self) -> str:
        """The fix for what the stack manages. Only Pulumi's state could tell which of the two applies."""
        repair = run(f"pulumi up --refresh -s {self.wiring.stack}")
        return f"{repair} Plain `pulumi up` is enough if this was never deployed."

    def release(self, app_key: str) -> str:
        return f"cxwire release {app_key} -s {self.wiring.stack}"

    def adopt(self, app: str, use: Use) -> str:
        """By id, since a name is text that anyone with the console can choose."""
        return shlex.join(["cxwire", "adopt", app, "-s", self.wiring.stack, "--tool", use.name.id])

    def version(self, app: str, version: str = DRAFT) -> Version:
        return Version(self.estate, app, version)

    def live(self, resource: Resource) -> Mapping[GrantKey, Grant]:
        """The grants in its own policy."""
        if resource not in self._policies:
            self._policies[resource] = {key_of(each): each for each in grants_on(self.estate, resource)}
        return self._policies[resource]

    def unknown(self, error: UnreadableError) -> Finding:
        """A refusal is expected in another team's project, unless it hides the project's number."""
        query = error.query
        link = _LINKS_BY_VERB.get(query.verb) or _LINKS.get(query.topic, "target")
        return Finding(
            status="unknown",
            link=link,
            subject=query.project,
            cause=error.cause,
            fix=error.fix,
            tolerated=query.project not in self.own_projects and link not in ("project", "permission"),
        )

    def follow(self, chain: Iterable[Check]) -> list[Finding]:
        """All up to the first broken link. What lies behind that would only repeat it."""
        findings = []
        try:
            for check in chain:
                try:
                    finding = check()
                except UnreadableError as error:
                    finding = self.unknown(error)
                if finding:
                    findings.append(finding)
                    if finding.status == "broken":
                        break
        except UnreadableError as error:  # it hides which links come next
            findings.append(self.unknown(error))
        return findings
