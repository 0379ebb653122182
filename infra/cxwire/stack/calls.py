"""An entry of an app's `calls`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cxwire.stack.base import Model
from cxwire.stack.file_fields import CertificateField
from cxwire.stack.values import (
    AccountOrId,
    CesId,
    HandOver,
    HeaderName,
    Label,
    Many,
    NewCesId,
    Variable,
    rule,
)

_DIRECTORY_SERVICE = r"projects/[\w.:-]+/locations/[a-z\d-]+/namespaces/[a-z\d-]+/services/[a-z\d-]+"


class ToolSettings(Model):
    """The tool as a console user would word it. What was never stated here stays as it is in the app."""

    id: NewCesId | None = Field(None, description="Its id in the app; made from the remote's key if unset.")
    name: (
        Annotated[str, rule(r"[^\x00-\x1f\x7f{}<>]{1,128}", "name", "Use one line, without {}<>.")] | None
    ) = Field(None, description="What instructions call it; the remote's key if unset.")
    description: str | None = Field(None, description="When the model should use it; the card's if unset.")
    card_name: Label | None = Field(None, description="The name in its card; the remote's key if unset.")
    execution: Literal["synchronous", "asynchronous"] | None = Field(
        None, description="`asynchronous`: the agent goes on talking while it runs."
    )
    headers: dict[
        HeaderName, Annotated[Variable, AfterValidator(lambda name: f"$context.variables.{name}")]
    ] = Field({}, description="For MCP. Header: the app variable sent in it.")
    ca_certs: dict[Label, CertificateField] = Field(
        {}, description="For OpenAPI and MCP. Display name: the PEM or DER file of a CA to trust."
    )
    service_directory: (
        Annotated[
            str,
            rule(_DIRECTORY_SERVICE, "service name", "Write projects/P/locations/L/namespaces/N/services/S."),
        ]
        | None
    ) = Field(None, description="For OpenAPI and MCP. The Service Directory service that leads to it.")


class Call(Model):
    """One app calling one remote, through a tool or a toolset."""

    agents: Annotated[tuple[CesId, ...], Many] = Field((), description="Ids of the agents that get the tool.")
    inputs: dict[Label, Variable] = Field({}, description="Remote variable: the app variable sent as it.")
    outputs: dict[Label, Variable] = Field(
        {}, description="Remote variable: the app variable it is saved in."
    )
    stateful: bool = Field(False, description="Reuses the remote's context for the whole session.")
    operations: (
        Annotated[
            tuple[Annotated[str, rule(r"[^\x00-\x1f\x7f]{1,256}", "operation id", "Use one line.")], ...],
            Field(min_length=1),
            Many,
        ]
        | None
    ) = Field(None, description="For OpenAPI and MCP: the operations that it may run; all if unset.")
    timeout: (
        Annotated[str, rule(r"[1-9]\d{0,3}s?", "timeout", "Write whole seconds, such as 45s.")] | None
    ) = Field(
        None,
        description="Seconds that CES waits for the remote; 30 if unset. CES is reported to ignore it "
        "for an A2A tool.",
    )
    account: AccountOrId | None = Field(
        None,
        description="Calls an app or an engine as this service account: an id, which is created in the "
        "app's project, or an existing account's address.",
    )
    tool: ToolSettings | None = Field(None, description="The tool's id, wording and further settings.")
    adopt: bool = Field(False, description="Takes over the tool and the grants that it already has.")
    hand_over: HandOver = None

    @property
    def settings(self) -> ToolSettings:
        return self.tool or _UNSTATED


_UNSTATED = ToolSettings.model_construct()
