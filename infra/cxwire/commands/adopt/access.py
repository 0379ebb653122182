"""What the live policies say of an adopted app: whose grants they are, what is missing, and who calls in."""

from collections.abc import Iterator, Sequence

from cxwire.commands.adopt.editing import one_line
from cxwire.commands.adopt.entries import Entry
from cxwire.commands.adopt.keys import slug, unused
from cxwire.commands.audit.lines import Audit
from cxwire.estate import Estate, UnreadableError
from cxwire.estate.policies import grants_on, key_of
from cxwire.text import printable
from cxwire.wiring import Connection, Grant, Wiring


def settle_grants(entry: Entry, call: Connection, estate: Estate) -> bool:
    """Makes the remote say how its grants are made today. True if that changes it."""
    if not entry.remote:
        return False
    try:
        missing = [grant for grant in call.grants if not _is_live(grant, estate)]
        narrow = [
            Grant(
                resource=need.resource,
                role=getattr(need.role, "name", str(need.role)),
                member=grant.member,
                condition=need.condition,
            )
            for need in call.target.narrow_needs or ()
            for grant in missing[-1:]
        ]
        if narrow and all(_is_live(grant, estate) for grant in narrow):
            entry.remote["access"] = "narrow"
            return True
    except UnreadableError as error:
        entry.notes.append(
            f"Its grants are left to their owner (`grant: manual`): {error.permission} was refused."
        )
    else:
        if not (
            missing
            and call.admitted_anyway
            and all(each.resource == call.target.resource for each in missing)
        ):
            return False
        entry.notes.append("The service agent's own role admits it, so it gets no grant (`grant: manual`).")
    entry.remote["grant"] = "manual"
    return True


def missing_grants(grants: Sequence[Grant], estate: Estate) -> Iterator[str]:
    for grant in {each.key: each for each in grants if not each.manual}.values():
        try:
            state = "" if _is_live(grant, estate) else "is missing, and `up` would add it"
        except UnreadableError as error:
            state = f"could not be looked for, since {error.permission} was refused"
        if state:
            yield f"{grant.role} for {grant.member} on {grant.resource.label} {state}."


def public_targets(audit: Audit, targets: set[str]) -> Iterator[str]:
    for line in audit.inbound:
        if line.member.is_public and line.target in targets:
            yield f"{line.target} is public, by {line.verdict.subject}. {line.verdict.fix}".strip()


def todays_callers(audit: Audit, wiring: Wiring, app_key: str) -> tuple[str, list[str]]:
    """A comment with an entry for each, and their members."""
    roles: dict[str, list[str]] = {}
    for line in audit.inbound:
        if (
            line.target == app_key
            and line.verdict.status == "finding"
            and not line.through
            and not line.member.is_public
        ):
            roles.setdefault(str(line.member), []).append(line.role)
    taken, lines = {*wiring.callers, *wiring.targets}, []
    for member, held in sorted(roles.items()):
        key = unused(slug(member.partition(":")[2].partition("@")[0], "caller"), taken)
        taken.add(key)
        entry = one_line({"member": member, "calls": [app_key], "adopt": True})
        lines.append(printable(f"#   {key}: {entry}  # has {', '.join(held)}").replace("\n", " "))
    head = [
        f"\n# These can call {app_key} today. Move those who should into `callers`; `cxwire audit` lists "
        "the rest.",
        "# callers:",
    ]
    return "\n".join([*head, *lines, ""]) if lines else "", sorted(roles)


def _is_live(grant: Grant, estate: Estate) -> bool:
    return key_of(grant) in map(key_of, grants_on(estate, grant.resource))
