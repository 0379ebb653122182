"""The versions that deployments served until lately, and that a rollback would need.

CES keeps no history of a deployment. So `cxwire release` notes each move in the description of the version
that is left, and the version that a move in the console left is guessed.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from cxwire.estate import ask
from cxwire.estate.bodies import MOVE_NOTE, DeploymentBody, VersionBody
from cxwire.estate.model import Estate
from cxwire.estate.versions import served_by

_NOTE_TO_MOVE = timedelta(minutes=10)


class Note(NamedTuple):
    """A deployment left the version that bears this for the version `to`. `at` is in UTC."""

    deployment: str
    to: str
    at: datetime

    def __str__(self) -> str:
        return f"[cxwire: {self.deployment} moved on to {self.to} at {self.at:%Y-%m-%dT%H:%M:%SZ}]"


def notes_on(version: VersionBody) -> Iterator[Note]:
    for deployment, to, at in MOVE_NOTE.findall(version.get("description", "")):
        try:
            yield Note(deployment, to, datetime.fromisoformat(at))
        except ValueError:  # edited by hand
            continue


def with_note(description: str, note: Note) -> str:
    """The description, with this note in place of that deployment's last."""
    kept = MOVE_NOTE.sub(lambda found: "" if found[1] == note.deployment else found[0], description)
    return f"{kept.rstrip()} {note}".lstrip()


def way_back(estate: Estate, app: str, days: int, now: datetime) -> dict[str, datetime]:
    """Until when each version that was left in the last `days` is kept, by its id."""
    window, kept = timedelta(days=days), dict[str, datetime]()
    for deployment in estate[ask.deployments(app)] if days else ():
        changed = deployment.get("updateTime")
        if not changed or changed == deployment.get("createTime"):
            continue
        if (moved := datetime.fromisoformat(changed)) + window > now:
            for version, left in _left_by(deployment, moved, estate[ask.versions(app)]):
                if left + window > now:
                    kept[version] = max(left + window, kept.get(version, left))
    return kept


def _left_by(
    deployment: DeploymentBody, moved: datetime, versions: list[VersionBody]
) -> Iterator[tuple[str, datetime]]:
    served = served_by(deployment)
    noted = [
        (each["name"].id, note)
        for each in versions
        for note in notes_on(each)
        if note.deployment == deployment["name"].id
    ]
    yield from ((version, note.at) for version, note in noted)
    if len(served) > 1 or any(note.to == served[0] and moved - note.at < _NOTE_TO_MOVE for _, note in noted):
        return
    # After a release or a rollback in the console, the likeliest is the newest other version of that time.
    made = (
        (datetime.fromisoformat(each["createTime"]), each["name"].id)
        for each in versions
        if "createTime" in each
    )
    if others := [(at, version) for at, version in made if at <= moved and version not in served]:
        yield max(others)[1], moved
