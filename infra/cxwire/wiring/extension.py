"""What a module of `cxwire.wiring.kinds` or `cxwire.wiring.auth` implements."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from pydantic import Field

from cxwire.cards.mcp import McpDocument
from cxwire.stack import Stack
from cxwire.stack.auth import AuthEntry
from cxwire.stack.base import KINDS, models_in
from cxwire.stack.remotes import Endpoint, RemoteEntry
from cxwire.stack.values import Refusal
from cxwire.wiring.iam import Grant
from cxwire.wiring.model import Api
from cxwire.wiring.owned import Owned
from cxwire.wiring.scope import Scope
from cxwire.wiring.targets import Authentication, Target
from cxwire.wiring.values import NOBODY, Member


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """What hosting something adds to the wiring. `member` is the identity that makes its `calls`."""

    owned: tuple[Owned, ...] = ()
    grants: tuple[Grant, ...] = ()
    apis: tuple[Api, ...] = ()
    google_agents: Mapping[Member, Api] = field(default_factory=dict)
    member: Member = NOBODY
    calls: tuple[str, ...] = ()

    def plus(self, other: "Contribution") -> "Contribution":
        return replace(
            self,
            owned=(*self.owned, *other.owned),
            grants=(*self.grants, *other.grants),
            apis=(*self.apis, *other.apis),
            google_agents={**self.google_agents, **other.google_agents},
        )


class Kind(RemoteEntry):
    """A kind of remote: its keys in the stack file, and what they imply."""

    label: ClassVar[str]
    addresses: ClassVar[tuple[str, ...]] = ()
    """Patterns for its URLs, less `https://`. The groups' names are keys of the stack file."""

    def target(self, name: str, scope: Scope) -> Target:
        """How it is called. Its label, path and protocol are filled in afterwards."""
        raise NotImplementedError

    def hosting(self, name: str, targets: Mapping[str, Target], scope: Scope) -> Contribution | None:
        """What the stack creates to run it."""
        return None

    @classmethod
    def entry_for(cls, url: str) -> dict[str, str] | None:
        """The keys that a URL of this kind gives."""
        for pattern in cls.addresses:
            if found := re.fullmatch(f"https://{pattern}", url, re.ASCII):
                return {key: value for key, value in found.groupdict().items() if value}
        return None

    @classmethod
    def entry_for_any(cls, url: str) -> dict[str, str] | None:
        """The same for a URL that no kind knows as its own."""
        return None


class KindWithUrl(Kind):
    """A kind whose address Google accepts in several spellings, so that an entry may state its `url`."""

    url: Endpoint | None = Field(
        None, description="The same address as an adopted tool spells it, such as with the project's number."
    )

    def refusals(self, name: str, stack: Stack) -> Iterator[Refusal]:
        """The token must go where the grant is."""
        if not self.url:
            return
        named, project = self.entry_for(self.url) or {}, stack.projects[vars(self)["project"]]
        keys = {key for pattern in self.addresses for key in re.compile(pattern).groupindex} - {
            "project",
            "path",
        }
        if named.get("project", "") not in (project.id, project.number) or any(
            named.get(key) != getattr(self, key) for key in keys
        ):
            fix = (
                "Remove it, or make them agree. If it has the project's number, state that under `projects`."
            )
            yield Refusal(
                "`url` is not the address of what the other keys name.", fix, ("remotes", name, "url")
            )


class AuthMethod(AuthEntry):
    """A way to authenticate to a third party: its keys in the stack file, and what they imply."""

    def authentication(self, scope: Scope) -> Authentication:
        raise NotImplementedError

    def warnings(self, url: str) -> tuple[str, ...]:
        return ()


def target_of(name: str, scope: Scope) -> Target:
    """The remote of that key, as its callers see it."""
    kind = scope.stack.remotes[name]
    assert isinstance(kind, Kind)
    target, mcp = kind.target(name, scope), getattr(kind, "mcp", None)
    return replace(
        target,
        label=kind.label,
        path=("remotes", name),
        speaks=kind.speaks,
        third_party=kind.third_party,
        via=kind.via,
        send=kind.sent,
        document=getattr(kind, "openapi", None),
        definitions=mcp if isinstance(mcp, McpDocument) else None,
        card=target.card.at(target.url) if target.card and kind.via else target.card,
    )


def recognise(url: str) -> dict[str, str]:
    """The keys of a `remotes` entry that a URL gives, `kind` first. `project` is an id or a number."""
    for reader in ("entry_for", "entry_for_any"):
        for kind, model in models_in(KINDS).items():
            if (entry := getattr(model, reader)(url)) is not None:
                return {"kind": kind, **entry}
    raise AssertionError("one kind takes any URL")


def target_at(url: str) -> Target | None:
    """What is at a URL that no stack need name, if the URL alone says so. Its project may be a number."""
    entry: dict[str, Any] = recognise(url)
    model = models_in(KINDS)[entry["kind"]]
    missing = {name for name, each in model.model_fields.items() if each.is_required()} - {"card", *entry}
    if missing or "project" not in entry:
        return None
    scope = Scope(Stack.model_construct(projects={}), {})
    target: Target = model.model_construct(card=None, **entry).target(url, scope)
    return replace(target, url=url, label=model.label)
