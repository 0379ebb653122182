"""A stack while it is being wired: what kinds and ways to authenticate may ask about the rest of it."""

from functools import cached_property

from cxwire.stack import Stack
from cxwire.wiring.names import app_name, ces_id
from cxwire.wiring.owned import Secret
from cxwire.wiring.unknowns import EarlierId, Known, LiveId, ProjectNumber, Reference, SecretVersion, joined
from cxwire.wiring.values import ResourceName


class Scope:
    """A stack, with what is known of its deployment. It notes the numbers and earlier ids asked for."""

    def __init__(self, stack: Stack, known: Known) -> None:
        self.stack = stack
        stated: Known = {ProjectNumber(p.id): p.number for p in stack.projects.values() if p.number}
        self.known = {**stated, **known}
        self.numbered = {project.id for project in stack.projects.values() if project.number}
        self.earlier_ids: dict[EarlierId, None] = {}

    @cached_property
    def unknowing(self) -> "Scope":
        """The same stack with every reference a placeholder, for names that must not depend on them."""
        scope = Scope(self.stack, {})
        scope.known = {}
        return scope

    @cached_property
    def unique(self) -> str:
        """Tells this stack from others that use the same project, another repository's namesake included."""
        apps = (
            app_name(self.project(each.project), each.location, each.id) for each in self.stack.apps.values()
        )
        return f"{self.stack.name} {min(apps, default=self.stack.owner)}"

    def project(self, key: str) -> str:
        """The id of an entry of `projects`. What an address names by id or number is left as it is."""
        return self.stack.project_id(key) if key in self.stack.projects else key

    def listed(self, id_or_number: str) -> str | None:
        """The project's id, if the stack lists it."""
        return next((p.id for p in self.stack.projects.values() if id_or_number in (p.id, p.number)), None)

    def value(self, reference: Reference) -> str:
        return joined(self.known.get(reference, reference))

    def number(self, project: str) -> str:
        self.numbered.add(project)
        return project if project.isdigit() else self.value(ProjectNumber(project))

    def live_id(self, collection: str, typed: str) -> str:
        return self.known.get(LiveId(collection, typed), typed)

    def new_id(self, collection: str, earlier: str, wanted: str | None = None) -> str:
        """The id for something that the stack creates in CES. One that it already has keeps its own."""
        made = ces_id(wanted or earlier)
        if made == earlier:
            return made
        self.earlier_ids[name := EarlierId(f"{collection}/{earlier}")] = None
        return earlier if name in self.known else made

    def app_name(self, project: str, location: str, app_id: str) -> ResourceName:
        if (project, location, app_id) in self._created_apps:
            app_id = self.new_id(f"projects/{project}/locations/{location}/apps", app_id)
        return app_name(project, location, app_id)

    @cached_property
    def _created_apps(self) -> set[tuple[str, str, str]]:
        return {(self.project(a.project), a.location, a.id) for a in self.stack.apps.values() if a.create}

    def secret(self, name: str) -> Secret:
        stated = self.stack.secrets[name]
        project, from_config = self.project(stated.project), stated.source == "pulumi"
        return Secret(
            project,
            id=name,
            source=stated.source,
            version=self.value(SecretVersion(project, name)) if from_config else stated.version or "latest",
            on_destroy=stated.on_destroy,
            locations=stated.locations,
            on_removal=stated.on_destroy or ("delete" if from_config else "keep"),
            path=("secrets", name),
            hand_over=stated.hand_over,
        )
