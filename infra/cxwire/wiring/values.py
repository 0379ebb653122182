"""Names as values. Each is text, as Google and Pulumi take it, that also knows its parts."""

import re
from functools import cached_property

_WITH_EMAIL = ("user", "group", "serviceAccount", "domain")


class ResourceName(str):
    """A Google resource's name, such as projects/P/locations/L/apps/A/tools/T. A part that it lacks is ""."""

    @cached_property
    def ids(self) -> dict[str, str]:
        """The id in each collection, outermost first."""
        parts = self.split("/")
        return dict(zip(parts[::2], parts[1::2], strict=False))

    @property
    def project(self) -> str:
        return self.ids.get("projects", "")

    @property
    def location(self) -> str:
        return self.ids.get("locations", "")

    @property
    def collection(self) -> str:
        return next(reversed(self.ids), "")

    @property
    def id(self) -> str:
        return self.rpartition("/")[2]

    @property
    def parent(self) -> "ResourceName":
        return ResourceName(self.rpartition("/")[0].rpartition("/")[0])

    @property
    def app(self) -> "ResourceName":
        """The app that it is, or is in."""
        found = re.match(r"projects/[^/]+/locations/[^/]+/apps/[^/]+", self)
        return ResourceName(found[0] if found else "")

    def child(self, collection: str, child_id: str) -> "ResourceName":
        return ResourceName(f"{self}/{collection}/{child_id}")


class Member(str):
    """A member of an IAM policy, such as user:ana@example.com or allUsers."""

    @property
    def kind(self) -> str:
        return self.partition(":")[0]

    @property
    def address(self) -> str:
        return self.partition(":")[2]

    @property
    def folded(self) -> "Member":
        """As IAM compares it: addresses have no case, but `principal://` names do."""
        return Member(f"{self.kind}:{self.address.lower()}") if self.kind in _WITH_EMAIL else self

    @property
    def is_public(self) -> bool:
        return self in ("allUsers", "allAuthenticatedUsers")
