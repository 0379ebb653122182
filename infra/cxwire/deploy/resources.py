"""Resources that pulumi-gcp lacks, or that must survive a destroy and be taken back by the next `up`.

Each is named by what it is in Google Cloud, so that renaming a key in the stack file changes nothing.
"""

from collections.abc import Mapping, Sequence

import pulumi
from pulumi import dynamic

from cxwire.deploy import providers

Options = pulumi.ResourceOptions | None


def _short(resource_name: str) -> str:
    """projects/P/locations/L/apps/A becomes P/L/A."""
    return "/".join(resource_name.split("/")[1::2])


class Tool(dynamic.Resource, module="cxwire", name="Tool"):
    """An A2A tool in a CX Agent Studio app. `body` is the REST Tool as JSON text."""

    def __init__(
        self,
        *,
        app: str,
        tool_id: str,
        body: pulumi.Input[str],
        variables: Sequence[str] = (),
        adopt: bool = False,
        opts: Options = None,
    ) -> None:
        props = {"app": app, "tool_id": tool_id, "body": body, "variables": list(variables), "adopt": adopt}
        super().__init__(providers.ToolProvider(), f"{_short(app)}/{tool_id}", props, opts)


class Attachment(dynamic.Resource, module="cxwire", name="Attachment"):
    """Some of an agent's tools: tool id to routing paragraph, or to "" to leave the instruction alone."""

    def __init__(self, *, agent: str, tools: Mapping[str, str], opts: Options = None) -> None:
        super().__init__(
            providers.AttachmentProvider(), _short(agent), {"agent": agent, "tools": tools}, opts
        )


class App(dynamic.Resource, module="cxwire", name="App"):
    """A CX Agent Studio app with a root agent. `instruction` is used only when that agent is created."""

    def __init__(
        self,
        *,
        app: str,
        display_name: str,
        root_agent: str,
        instruction: str,
        variables: Sequence[str],
        model: str | None = None,
        owner: str | None = None,
        opts: Options = None,
    ) -> None:
        props = {
            "app": app,
            "display_name": display_name,
            "root_agent": root_agent,
            "instruction": instruction,
            "variables": list(variables),
            "model": model,
            "owner": owner,
        }
        super().__init__(providers.AppProvider(), _short(app), props, opts)


class Secret(dynamic.Resource, module="cxwire", name="Secret"):
    """A secret without its value.

    `on_destroy` is `keep`, `delete`, or `delete-copies`: only if its values all came from the config.
    """

    def __init__(
        self,
        *,
        project: str,
        secret_id: str,
        owned: bool,
        on_destroy: str,
        locations: Sequence[str] = (),
        owner: str | None = None,
        opts: Options = None,
    ) -> None:
        props = {
            "project": project,
            "secret_id": secret_id,
            "owned": owned,
            "on_destroy": on_destroy,
            "locations": sorted(locations),
            "owner": owner,
        }
        super().__init__(providers.SecretProvider(), f"{project}/{secret_id}", props, opts)


class CustomRole(dynamic.Resource, module="cxwire", name="CustomRole"):
    """A project's custom role, which is created, adopted or restored, and never deleted."""

    def __init__(
        self, *, project: str, role_id: str, title: str, permissions: Sequence[str], opts: Options = None
    ) -> None:
        props = {"project": project, "role_id": role_id, "title": title, "permissions": sorted(permissions)}
        super().__init__(providers.CustomRoleProvider(), f"{project}/{role_id}", props, opts)


class ServiceAgent(dynamic.Resource, module="cxwire", name="ServiceAgent"):
    """Ready once IAM accepts the new agent: Google's provider does not retry a grant that is too early."""

    def __init__(self, *, project: str, member: str, opts: Options = None) -> None:
        props = {"project": project, "member": member}
        super().__init__(providers.ServiceAgentProvider(), project, props, opts)


class Bindable(dynamic.Resource, module="cxwire", name="Bindable"):
    """Ready once IAM has accepted a grant of a custom role, which it refuses while the role is new."""

    def __init__(self, name: str, *, grant: pulumi.Input[Mapping[str, object]], opts: Options = None) -> None:
        super().__init__(providers.BindableProvider(), name, {"grant": grant}, opts)


class Settled(dynamic.Resource, module="cxwire", name="Settled"):
    """Ready once the newest of some grants has had time to spread."""

    def __init__(self, name: str, *, grants: Sequence[str], opts: Options = None) -> None:
        super().__init__(providers.SettledProvider(), name, {"grants": sorted(grants)}, opts)


class Guard(dynamic.Resource, module="cxwire", name="Guard"):
    """A record, in the state alone, of what the stack creates and what it only refers to."""

    def __init__(
        self, *, created: Sequence[pulumi.Input[str]], referenced: Sequence[str], opts: Options = None
    ) -> None:
        props = {"created": list(created), "referenced": list(referenced)}
        super().__init__(providers.GuardProvider(), "still-in-use", props, opts)
