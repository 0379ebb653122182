"""Access that no stack declares, and that a served version or another app still uses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cxwire.commands.verify.findings import Finding, Hold
from cxwire.commands.verify.inspection import Inspection
from cxwire.estate.access import Access
from cxwire.estate.needs import User
from cxwire.wiring import Grant, Wiring


def in_use(at: Inspection, others: Sequence[Wiring]) -> tuple[dict[Grant, list[User]], list[Finding]]:
    """Each grant that no stack declares with the tools that rely on it, and what hides any of them."""
    access = Access(at.wiring, at.estate, others)
    used = {row.subject: row.users for row in access.undeclared_in_use() if isinstance(row.subject, Grant)}
    return used, [replace(at.unknown(each), tolerated=True) for each in access.uses.unread.values()]


def is_held_for(at: Inspection, user: User) -> bool:
    """What the draft of one of the stack's own apps uses waits for no release: it belongs in the stack."""
    return not (
        user.version.is_draft and user.version.app_name in [app.name for app in at.wiring.studio.values()]
    )


def holds(at: Inspection, used: dict[Grant, list[User]]) -> Iterator[Hold]:
    for grant, tools in used.items():
        for user in tools:
            if is_held_for(at, user):
                yield Hold(
                    on=grant.resource.name,
                    role=grant.role,
                    member=grant.member,
                    app=user.version.app_name,
                    tool=user.use.label,
                    version=None if user.version.is_draft else user.version.id,
                    deployments=user.deployments,
                    since=_since(at, user),
                )


def _since(at: Inspection, user: User) -> str | None:
    """When the draft's tool last changed or, if it is gone, when the version was made."""
    draft = at.version(user.version.app_name)
    own = user.use.name.split("/")[6:]
    tool = next(
        (each for each in (*draft.tools, *draft.toolsets) if each["name"].split("/")[6:] == own), None
    )
    return (tool or {}).get("updateTime") or (user.version.body or {}).get("createTime")
