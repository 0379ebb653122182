"""The live parts of a stack's alerts."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from cxwire.estate import ask
from cxwire.estate.ask import Query
from cxwire.estate.model import Estate
from cxwire.wiring import Wiring
from cxwire.wiring.owned import Alerting, AlertPolicy, EmailChannel, LogMetric
from cxwire.wiring.unknowns import LogOff

ID_LABEL = "cxwire-id"


def listing(part: Alerting) -> Query[list[Any]]:
    return Query("list", f"//{part.api}/projects/{part.project}/{part.collection}")


def namesakes(part: Alerting, estate: Estate) -> list[Any]:
    """Google gives a policy and a channel their ids. A copy made in the console has another title."""
    listed = estate[listing(part)]
    if isinstance(part, LogMetric):
        return [each for each in listed if each["name"] == part.id]
    labelled = (each for each in listed if each.get("userLabels", {}).get(ID_LABEL) == part.id)
    return [each for each in labelled if each.get("displayName") == part.title]


def address(part: Alerting, live: Any) -> str:
    own_id = quote(live["name"].rpartition("/")[2], safe="")
    return f"https://{part.api}/{part.version}/projects/{part.project}/{part.collection}/{own_id}"


def logs_off(wiring: Wiring, estate: Estate) -> Iterator[LogOff]:
    """The apps that an alert would watch, and whose Cloud Logging is known to be off."""
    for app in {each.app for each in wiring.owned_of(AlertPolicy) if each.app}:
        answer = estate.answer(ask.app(app))
        settings = answer.get("loggingSettings", {}) if isinstance(answer, dict) else {}
        is_on = settings.get("cloudLoggingSettings", {}).get("enableCloudLogging")
        if not is_on and (answer is None or isinstance(answer, dict)):
            yield LogOff(app)


def silenced(part: Alerting, live: Any) -> str | None:
    """What was changed by hand, if that can keep a failure from being told."""
    if live.get("enabled") is False or live.get("disabled"):
        return "It is turned off."
    if isinstance(part, LogMetric):
        return None if live.get("filter") == part.filter else "Its filter is not the stack's."
    if isinstance(part, EmailChannel):
        same = live.get("labels", {}).get("email_address") == part.address
        return None if same else "Its address is not the stack's."
    assert isinstance(part, AlertPolicy)
    conditions = [
        (
            each.get("conditionMatchedLog", {}).get("filter", ""),
            each.get("conditionThreshold", {}).get("thresholdValue", 0),
        )
        for each in live.get("conditions", ())
    ]
    if conditions != [(part.filter, part.rate if part.metrics else 0)]:
        return "Its condition is not the stack's."
    enough = len(live.get("notificationChannels", ())) >= len(part.channels) + len(part.other_channels)
    return None if enough else "It notifies fewer channels than the stack names."
