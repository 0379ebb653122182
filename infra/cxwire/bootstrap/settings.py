"""The bootstrap stack's settings, and the names and GitHub conditions that follow from them."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from cxwire.errors import InputError, Problem
from cxwire.wiring.deployer import DEPLOYER_PREFIX
from cxwire.wiring.owned import Account

POOL_ID = "cxwire"
PROVIDER_ID = "github"
KEY_RING = "cxwire"
GITHUB_ISSUER = "https://token.actions.githubusercontent.com"

# Key: pattern, example, default. The patterns keep quotes out of the provider's expressions.
_KEYS = {
    "project": (r"([a-z\d.-]+:)?[a-z][a-z\d-]{4,28}[a-z\d]", "acme-ci", None),
    "repository": (r"[\w-]+/[\w.-]+", "OWNER/NAME", None),
    "repositoryId": (r"[1-9]\d*", "\"$(gh api 'repos/{owner}/{repo}' --jq .id)\"", None),
    "branch": (r"[\w./-]+", "main", "main"),
    "location": (r"us|[a-z]+-[a-z]+\d{1,2}", "europe-west1", "us"),
    "previewSecrets": (r"([\w.-]+(, ?[\w.-]+)*)?", "dev,staging", None),
}


@dataclass(frozen=True, kw_only=True)
class CiSettings:
    project: str
    repository: str
    repository_id: str
    branch: str
    location: str
    preview_secrets: tuple[str, ...] = ()
    """The stacks that are previewed although they hold secrets."""

    @property
    def previewer(self) -> Account:
        return Account(self.project, "cxwire-preview")

    @property
    def auditor(self) -> Account:
        return Account(self.project, "cxwire-audit")

    def deployer(self, stack: str) -> Account:
        return Account(self.project, f"{DEPLOYER_PREFIX}{short_name(stack)}")

    def deployer_role(self, stack: str) -> str:
        """The id of the deployer's role. Its digest keeps apart two repositories' stacks of one name."""
        digest = hashlib.sha256(self.project.encode()).hexdigest()[:6]
        return f"cxwireDeploy_{short_name(stack).replace('-', '_')}_{digest}"

    def bucket(self, stack: str) -> str:
        return f"{self.project.rpartition(':')[2]}-cxwire-{short_name(stack)}"

    def key(self, stack: str) -> str:
        ring = f"projects/{self.project}/locations/{self.location}/keyRings/{KEY_RING}"
        return f"{ring}/cryptoKeys/{short_name(stack)}"

    @property
    def admission(self) -> str:
        """The condition that admits the repository. It tests the id too, since a name can change hands."""
        claims = {"repository": self.repository, "repository_id": self.repository_id}
        return " && ".join(f"assertion.{claim} == '{value}'" for claim, value in claims.items())

    @property
    def purpose(self) -> str:
        """What a job's token is good for. Any workflow can name an environment, so the branch counts too."""
        on_branch = f"assertion.ref == 'refs/heads/{self.branch}'"
        deploys = f"assertion.event_name in ['push', 'workflow_dispatch'] && {on_branch}"
        audits = f"assertion.event_name in ['schedule', 'workflow_dispatch'] && {on_branch}"
        return (
            f"assertion.event_name == 'pull_request' ? 'preview' : "
            f"({deploys} && 'environment' in assertion ? 'deploy-' + assertion.environment : "
            f"({audits} ? 'audit' : 'none'))"
        )


def read_settings(configured: Callable[[str], str | None]) -> CiSettings:
    values, faults = {}, []
    for key, (pattern, example, default) in _KEYS.items():
        values[key] = value = configured(key) or default or ""
        if not re.fullmatch(pattern, value, re.ASCII):
            state = "not valid" if value else "missing"
            fix = f"Run `pulumi config set {key} {example}`."
            faults.append(Problem(None, f"The setting `{key}` is {state}.", fix))
    if faults:
        raise InputError.of(faults)
    allowed = tuple(values.pop("previewSecrets").replace(",", " ").split())
    return CiSettings(repository_id=values.pop("repositoryId"), preview_secrets=allowed, **values)


def short_name(stack: str) -> str:
    """A stack's name as the end of a service account's id. Users' state holds it, so it never changes."""
    if re.fullmatch(r"[a-z\d-]{0,15}[a-z\d]", stack, re.ASCII):
        return stack
    letters = re.sub(r"[^a-z0-9]", "", stack.lower())[:9]
    return f"{letters}-{hashlib.sha256(stack.encode()).hexdigest()[:6]}"
