"""An app's draft and versions, and which of them its deployments serve."""

from dataclasses import dataclass, field

from cxwire.estate import ask
from cxwire.estate.app_bodies import AgentBody, AppBody, Contents, DeploymentBody, GuardrailBody, VersionBody
from cxwire.estate.bodies import Named
from cxwire.estate.model import Estate
from cxwire.estate.tool_bodies import ToolBody
from cxwire.wiring.values import ResourceName

DRAFT = "-"


def served_by(deployment: DeploymentBody) -> tuple[str, ...]:
    """The ids of the versions that it serves: its own, then those of a traffic split that has not ended."""
    split = deployment.get("experimentConfig", {}).get("versionRelease", {})
    shares = () if split.get("state") in ("DONE", "EXPIRED") else split.get("trafficAllocations", ())
    names = [each.get("appVersion", "") for each in shares if each.get("trafficPercentage")]
    return tuple(
        dict.fromkeys(ResourceName(name).id or DRAFT for name in (deployment.get("appVersion", ""), *names))
    )


def served_versions(estate: Estate, app: str) -> dict[str, list[str]]:
    """The ids of the deployments that serve each version, by its id. The draft counts only if one does."""
    served: dict[str, list[str]] = {}
    for deployment in sorted(estate[ask.deployments(app)], key=lambda each: each["name"]):
        for version in served_by(deployment):
            served.setdefault(version, []).append(deployment["name"].id)
    return served


@dataclass(unsafe_hash=True)
class Version:
    """What one version of an app holds, or its draft. A part that could not be read raises."""

    estate: Estate = field(compare=False, repr=False)
    app_name: ResourceName
    id: str

    def __init__(self, estate: Estate, app_name: str, id: str = DRAFT) -> None:
        self.estate, self.app_name, self.id = estate, ResourceName(estate.by_id(app_name)), id

    @property
    def is_draft(self) -> bool:
        return self.id == DRAFT

    @property
    def body(self) -> VersionBody | None:
        """None for the draft, and for a version that does not exist."""
        return None if self.is_draft else self.estate[ask.version(self.app_name.child("versions", self.id))]

    @property
    def app(self) -> AppBody:
        return (self.estate[ask.app(self.app_name)] if self.is_draft else self._kept.get("app")) or {}

    @property
    def agents(self) -> list[AgentBody]:
        return self.estate[ask.agents(self.app_name)] if self.is_draft else self._kept.get("agents", [])

    @property
    def tools(self) -> list[ToolBody]:
        return self.estate[ask.tools(self.app_name)] if self.is_draft else self._kept.get("tools", [])

    @property
    def toolsets(self) -> list[ToolBody]:
        return self.estate[ask.toolsets(self.app_name)] if self.is_draft else self._kept.get("toolsets", [])

    @property
    def guardrails(self) -> list[GuardrailBody]:
        return (
            self.estate[ask.guardrails(self.app_name)] if self.is_draft else self._kept.get("guardrails", [])
        )

    @property
    def examples(self) -> list[Named]:
        return self.estate[ask.examples(self.app_name)] if self.is_draft else self._kept.get("examples", [])

    @property
    def _kept(self) -> Contents:
        return (self.body or {}).get("snapshot", {})
