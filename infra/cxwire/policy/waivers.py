"""Which of a stack's waivers accept a finding."""

import re

from cxwire.policy.unknown import UNKNOWN, may_be_same, stands_for

_GRANT = re.compile(r"(?P<role>\S+) for (?P<member>\S+) on (?P<resource>\S+)(?: if .*)?", re.S)


def too_broad(subject: str) -> str | None:
    """Why a waiver's subject could stand for findings that nobody has seen."""
    if UNKNOWN not in subject:
        return None
    if not (grant := _GRANT.fullmatch(subject)):
        is_named = re.match(r"//[\w.]+/|[\w-]+\.[\w.]+ \S+$", subject)
        return None if is_named else "It does not say what it is for."
    if UNKNOWN in grant["role"]:
        return "It stands for any role."
    if UNKNOWN in grant["member"] and UNKNOWN in grant["resource"]:
        return "It names neither the member nor the resource."
    return None


def concerns(waived: str, subject: str, shown: str, *, deploying: bool) -> bool:
    """Whether the waiver is, or may turn out to be, for this subject. `shown` is that without its secrets.

    `<unknown>` stands for a value that the program does not state, so offline it matches no stated one.
    """
    if too_broad(waived) or (not deploying and waived.count(UNKNOWN) > shown.count(UNKNOWN)):
        return False
    return may_be_same(waived, subject)


def accepts(waived: str, subject: str) -> bool:
    """Whether a waiver that concerns the subject is sure to be for it."""
    return UNKNOWN not in subject or stands_for(waived, subject)
