"""The versions that deployments served until lately, and that a rollback would need.

CES keeps no history of a deployment, only the time of its last change. So each `up` records what it sees
being served, as a `Sighting`. If a deployment has moved since then, it may have left any version that was
seen, and any that was made meanwhile. All of those are held, so that nothing is deleted on a guess.

`cxwire release` also notes each move on the version that it leaves, if it may. The notes add to what is held.
They also tell a command, which has no state and so no sighting, which versions were really served.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from cxwire.estate import ask
from cxwire.estate.bodies import MOVE_NOTE, DeploymentBody, VersionBody
from cxwire.estate.model import Estate
from cxwire.estate.versions import DRAFT, served_by, served_versions

_NOTE_TO_MOVE = timedelta(minutes=10)
_LONG_AGO = "1970-01-01T00:00:00Z"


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


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """What an `up` saw of one app. Versions go by their ids, and an empty sighting rules none of them out."""

    serving: Mapping[str, list[str]] = field(default_factory=dict)
    """The deployments that served each version."""
    settled: str = ""
    """The newest version that is older than the last move. Any newer one may be the next to be served."""
    left: Mapping[str, str] = field(default_factory=dict)
    """The latest time at which each version on the way back may have been served."""


def look(estate: Estate, app: str, days: int, now: datetime, earlier: Sighting) -> Sighting:
    """Returns what is served now, and adds the versions that were left since the `earlier` sighting."""
    deployments = estate[ask.deployments(app)] if days else []
    if not deployments:  # there is nothing to roll back
        return Sighting()
    versions = estate[ask.versions(app)]
    moves = {deployment["name"].id: _last_move(deployment) for deployment in deployments}
    serving = served_versions(estate, app)
    serving.pop(DRAFT, None)

    departures = [(version, datetime.fromisoformat(at)) for version, at in earlier.left.items()]
    departures += _noted_departures(versions)
    for version, deployment_ids in earlier.serving.items():
        # A deployment that is deleted leaves no time behind.
        departures += [(version, moves.get(deployment_id) or now) for deployment_id in deployment_ids]
    settled = earlier.settled
    if last_move := max(filter(None, moves.values()), default=None):
        older = _made_before(versions, last_move)
        unsettled = _made_after(versions, earlier.settled)
        departures += [(version, last_move) for version in older if version in unsettled]
        settled = older[-1] if older else settled

    left = {}
    for version, at in _within(departures, days, now).items():
        if version not in serving:
            left[version] = at.isoformat()
    return Sighting(serving=serving, settled=settled, left=left)


def is_news(estate: Estate, app: str, sighting: Sighting, earlier: Sighting) -> bool:
    """Whether `sighting` must be saved, because a later look could not work it out from the `earlier` one."""
    unseen = sighting.serving.keys() - earlier.serving.keys()
    return bool(unseen) and not unseen <= _made_after(estate[ask.versions(app)], earlier.settled)


def way_back(
    estate: Estate, app: str, days: int, now: datetime, earlier: Sighting | None
) -> dict[str, datetime]:
    """Returns until when each version is held for a rollback, oldest first. Only a state has a sighting."""
    if earlier is None:
        left = _within(_departures_by_notes(estate, app) if days else [], days, now)
    else:
        sighting = look(estate, app, days, now, earlier)
        left = {version: datetime.fromisoformat(at) for version, at in sighting.left.items()}
    ordered = oldest_first(estate[ask.versions(app)]) if left else []
    return {version: left[version] + timedelta(days=days) for version in ordered if version in left}


def _departures_by_notes(estate: Estate, app: str) -> list[tuple[str, datetime]]:
    """The noted departures, and every version that a move without a note may have left."""
    moved = [deployment for deployment in estate[ask.deployments(app)] if _last_move(deployment)]
    if not moved:
        return []
    versions = estate[ask.versions(app)]
    departures = _noted_departures(versions)
    for deployment in moved:
        at = _last_move_without_a_note(deployment, versions)
        departures += [(version, at) for version in _made_before(versions, at)]
    return departures


def _last_move_without_a_note(deployment: DeploymentBody, versions: list[VersionBody]) -> datetime:
    """Follows a deployment's notes backwards, and returns the time at which they end."""
    notes = []
    for version in versions:
        for note in notes_on(version):
            if note.deployment == deployment["name"].id:
                notes.append((note.at, note.to, version["name"].id))
    notes.sort(reverse=True)
    served = served_by(deployment)[0]
    end = datetime.fromisoformat(deployment["updateTime"])
    if not notes or end - notes[0][0] > _NOTE_TO_MOVE:
        return end
    for at, to, left in notes:
        if to != served:
            break
        served, end = left, at
    return end


def _noted_departures(versions: list[VersionBody]) -> list[tuple[str, datetime]]:
    departures = []
    for version in versions:
        departures += [(version["name"].id, note.at) for note in notes_on(version)]
    return departures


def _within(departures: list[tuple[str, datetime]], days: int, now: datetime) -> dict[str, datetime]:
    """The last departure of each version, if that was in the last `days`."""
    recent = {}
    for version, at in sorted(departures):
        if at + timedelta(days=days) > now:
            recent[version] = at
    return recent


def _last_move(deployment: DeploymentBody) -> datetime | None:
    changed = deployment.get("updateTime")
    if not changed or changed == deployment.get("createTime"):
        return None
    return datetime.fromisoformat(changed)


def oldest_first(versions: list[VersionBody]) -> list[str]:
    """The ids of the versions, in the order in which they were made."""
    return [version for _, version in _timeline(versions)]


def _timeline(versions: list[VersionBody]) -> list[tuple[datetime, str]]:
    timeline = []
    for version in versions:
        made = datetime.fromisoformat(version.get("createTime", _LONG_AGO))
        timeline.append((made, version["name"].id))
    return sorted(timeline)


def _made_before(versions: list[VersionBody], moment: datetime) -> list[str]:
    return [version for made, version in _timeline(versions) if made <= moment]


def _made_after(versions: list[VersionBody], version: str) -> set[str]:
    """The ids of those that are newer than `version`; of all, if that does not exist."""
    ordered = oldest_first(versions)
    return set(ordered[ordered.index(version) + 1 :] if version in ordered else ordered)
