"""The stack file, typed."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from cxwire.document import Node
from cxwire.errors import Location
from cxwire.stack.base import Model
from cxwire.stack.card_field import CardField
from cxwire.stack.hosting import Registration
from cxwire.stack.references import ProjectKey, RemoteKey, TargetKey
from cxwire.stack.refusal import Refusal
from cxwire.stack.remotes import Callee, Remote
from cxwire.stack.values import (
    Access,
    CesId,
    CesLocation,
    Label,
    Many,
    Member,
    Name,
    Number,
    ProjectId,
    Region,
    Role,
    SecretId,
    Variable,
    rule,
)

MAX_TOOLS_PER_APP = 200
MAX_TOOLS_PER_AGENT = 100
MAX_VARIABLES_PER_APP = 100

_APP = "projects/{project}/locations/{location}/apps/{id}"


class Project(Model):
    """A Google Cloud project that the stack may touch."""

    id: ProjectId = Field(description="The project's id.")
    number: Number | None = Field(None, description="Looked up at deployment if unset; checked if set.")


class Call(Model):
    """One app calling one remote, through a tool."""

    agents: Annotated[tuple[CesId, ...], Many] = Field((), description="Ids of the agents that get the tool.")
    inputs: dict[Label, Variable] = Field({}, description="Remote variable: the app variable sent as it.")
    outputs: dict[Label, Variable] = Field(
        {}, description="Remote variable: the app variable it is saved in."
    )
    stateful: bool = Field(False, description="Reuses the remote's context for the whole session.")
    timeout: (
        Annotated[str, rule(r"[1-9]\d{0,3}s?", "timeout", "Write whole seconds, such as 45s.")] | None
    ) = Field(None, description="Seconds that CES waits for the remote; 30 if unset.")
    adopt: bool = Field(False, description="Takes over a tool of this id that someone else made.")


class NewApp(Model):
    """An app that cxwire creates. What is changed in the console afterwards is left alone."""

    display_name: Label | None = Field(None, description="The app's id, if unset.")
    root_agent: CesId = Field("root-agent", description="Id of the root agent.")
    instruction: str = Field("", description="The root agent's first instruction; routing is added to it.")
    on_destroy: Literal["refuse", "keep", "delete"] = Field(
        "refuse", description="When it leaves the stack: `refuse` with an error, `keep` it, or `delete` it."
    )


class App(Callee):
    """A CX Agent Studio app."""

    resource_names = {"id": _APP, "deployment": _APP + "/deployments/{deployment}"}

    id: CesId = Field(description="The app's id; its key if unset.")
    project: ProjectKey = "default"
    location: CesLocation
    deployment: CesId | None = Field(None, description="The deployment that callers reach; else the draft.")
    tools: Literal["managed", "files"] = Field(
        "managed", description="`files`: write tool files for an app bundle, and leave the app alone."
    )
    calls: dict[RemoteKey, Call] = Field({}, description="The remotes that it calls: a map, or a list.")
    create: NewApp | None = Field(None, description="Has cxwire create the app; `true` for the defaults.")
    card: CardField | None = Field(None, description="The app's own agent card, which `register` needs.")
    registration: Registration | None = Field(
        None, alias="register", description="Publishes the card in Agent Registry; `true` for the defaults."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.registration and not self.card:
            raise Refusal("`register` needs a card.", "Add `card:` to the app.", ("register",))
        if self.create and self.tools == "files":
            cause = "`tools: files` leaves the app alone, so it cannot create it."
            raise Refusal(cause, "Remove one of the two.", ("create",))
        per_agent = Counter(agent for name in self.calls for agent in self.agents_of(name))
        variables = {
            v for call in self.calls.values() for v in (*call.inputs.values(), *call.outputs.values())
        }
        for count, limit, what in (
            (len(self.calls), MAX_TOOLS_PER_APP, "tools in an app"),
            (max(per_agent.values(), default=0), MAX_TOOLS_PER_AGENT, "tools on an agent"),
            (len(variables), MAX_VARIABLES_PER_APP, "variables in an app"),
        ):
            if count > limit:
                raise Refusal(f"This makes {count} {what}; CES allows {limit}.", "Spread them.", ("calls",))
        return self

    def agents_of(self, remote: str) -> tuple[str, ...]:
        """The agents that get a remote's tool. In a created app, that is the root agent by default."""
        named = self.calls[remote].agents or ([self.create.root_agent] if self.create else [])
        return tuple(sorted(set(named)))


class Secret(Model):
    """A secret in Secret Manager. Its key is its id."""

    source: Literal["pulumi", "manual", "existing"] = Field(
        description="`pulumi`: from `pulumi config set --secret cxwire:NAME`. `manual`: from "
        "`cxwire secret set`, never in Pulumi's state. `existing`: someone else owns it."
    )
    project: ProjectKey = "default"
    version: (
        Annotated[str, rule(r"latest|[1-9]\d{0,9}", "secret version", "Write a number or `latest`.")] | None
    ) = Field(None, description="The version that tools use; `latest` if unset. Not for `source: pulumi`.")
    on_destroy: Literal["keep", "delete"] | None = Field(
        None, description="What becomes of it when it leaves the stack: `keep` if manual, else `delete`."
    )
    locations: Annotated[tuple[Region, ...], Many] = Field(
        (), description="Regions that hold its replicas, fixed at creation; Google chooses if unset."
    )

    @model_validator(mode="after")
    def _fits_source(self) -> Self:
        misfits = {"pulumi": ["version"], "existing": ["on_destroy", "locations"]}.get(self.source, [])
        for key in self.model_fields_set.intersection(misfits):
            raise Refusal(f"`{key}` does not apply to `source: {self.source}`.", "Remove it.", (key,))
        return self


class Caller(Model):
    """Someone who may call in. Without `member`, a service account is created, with the key as its id."""

    calls: Annotated[tuple[TargetKey, ...], Many] = Field((), description="The apps and remotes it may call.")
    member: Member | None = Field(None, description="An existing principal, such as group:qa@example.com.")
    project: ProjectKey = Field("default", description="The entry of `projects` that its account is made in.")
    impersonators: Annotated[tuple[Member, ...], Many] = Field(
        (), description="Who may act as the created account, as `cxwire call --as` does."
    )
    access: Access = "documented"

    @model_validator(mode="after")
    def _own_account_only(self) -> Self:
        if self.member and self.impersonators:
            cause = "`impersonators` applies only to an account that cxwire creates."
            raise Refusal(cause, "Remove it, or remove `member`.", ("impersonators",))
        return self


class Waiver(Model):
    """Accepts one finding of `cxwire check`."""

    rule: str = Field(min_length=1, description="The rule's id.")
    subject: str = Field(min_length=1, description="The finding's subject, as `cxwire check` prints it.")
    reason: str = Field(pattern=r"\S", description="Why this is acceptable.")


class Stack(Model):
    """Who calls whom, in one environment."""

    production: bool = Field(False, description="No other stack's identity may reach this one's projects.")
    projects: dict[Label, Project] = Field(min_length=1, description="The only projects it may touch.")
    apps: dict[Name, App] = Field({}, description="CX Agent Studio apps.")
    remotes: dict[Name, Annotated[Remote, Field(discriminator="kind")]] = Field(
        {}, description="Agents that are called. The key names the tool and its card."
    )
    secrets: dict[SecretId, Secret] = Field({}, description="Third-party keys, by Secret Manager id.")
    callers: dict[Name, Caller] = Field({}, description="Who may call in.")
    allowed_roles: Annotated[tuple[Role, ...], Many] = Field(
        (), description="Roles that the policy accepts besides those that cxwire grants."
    )
    waivers: tuple[Waiver, ...] = Field((), description="Policy findings that are accepted, with reasons.")

    _name: str = PrivateAttr()
    _source: Node = PrivateAttr()
    _card_files: frozenset[Path] = PrivateAttr()

    @property
    def name(self) -> str:
        return self._name

    @property
    def card_files(self) -> frozenset[Path]:
        return self._card_files

    def locate(self, *path: str | int) -> Location:
        """Where a key was typed, such as `locate("apps", "support", "calls")`."""
        return self._source.locate(path)

    def project_id(self, key: str) -> str:
        return self.projects[key].id
