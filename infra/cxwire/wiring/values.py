"""Names as values. Each is text, as Google and Pulumi take it, that also knows its parts."""

import re
from functools import cached_property
from itertools import zip_longest

from cxwire.wiring.unknowns import Pending, joined

_WITH_EMAIL = ("user", "group", "serviceAccount", "domain")


class ResourceName(Pending):
    """A Google resource's name, such as projects/P/locations/L/apps/A. A part that it lacks is ""."""

    @cached_property
    def ids(self) -> dict[str, str]:
        """The id in each collection, outermost first. A collection's own name has "" as its last."""
        parts = self.split("/")
        return dict(zip_longest(parts[::2], parts[1::2], fillvalue=""))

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
        """What it is in. For a collection, such as APP/tools, that is the app."""
        return ResourceName("/".join(self.split("/")[: self.count("/") // 2 * 2]))

    @property
    def app(self) -> "ResourceName":
        """The app that it is, or is in."""
        found = re.match(r"projects/[^/]+/locations/[^/]+/apps/[^/]+", self)
        return ResourceName(found[0] if found else "")

    @property
    def in_app(self) -> str:
        """What follows the app's name, such as tools/T. It is the same in a draft and in its versions."""
        return self.removeprefix(self.app).removeprefix("/")

    def child(self, collection: str, child_id: str) -> "ResourceName":
        return ResourceName(joined(self, f"/{collection}/", child_id))


class Member(Pending):
    """A member of an IAM policy, such as user:ana@example.com or allUsers."""

    @classmethod
    def of_account(cls, email: str) -> "Member":
        return cls(f"serviceAccount:{email}")

    @property
    def kind(self) -> str:
        return self.partition(":")[0]

    @property
    def address(self) -> str:
        return self.partition(":")[2]

    @property
    def folded(self) -> "Member":
        """As IAM compares it: addresses have no case, but `principal://` names do."""
        lower = f"{self.kind}:{self.address.lower()}"
        return Member(lower) if self.kind in _WITH_EMAIL and lower != self else self

    @property
    def is_service_agent(self) -> bool:
        """Whether it is the identity that a project's apps call as."""
        return self.endswith("@gcp-sa-ces.iam.gserviceaccount.com")

    @property
    def is_public(self) -> bool:
        return self in ("allUsers", "allAuthenticatedUsers")


NOBODY = Member("")
