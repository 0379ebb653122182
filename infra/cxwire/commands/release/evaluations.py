"""Runs a dataset of evaluations against one version. Only CES's v1beta has them."""

import time
import uuid
from collections.abc import Callable

from cxwire.cloud.ces.api import find, last_segment, pages
from cxwire.cloud.errors import ApiError
from cxwire.cloud.session import Json, Session
from cxwire.errors import CxwireError
from cxwire.output import joined
from cxwire.wiring import App
from cxwire.wiring.names import CES_API

_BETA = "v1beta"
_PATIENCE_MINUTES = 45
_LONGEST_PAUSE_SECONDS = 10
_MOST_NAMED = 20


def evaluate(session: Session, app: App, dataset: str, version: str, tell: Callable[[str], None]) -> None:
    """Raises unless the run completed, had at least one evaluation, and passed them all."""
    title = f"cxwire {version} {uuid.uuid4().hex[:8]}"
    asked = {
        "app": app.name,
        "appVersion": app.name.child("versions", version),
        "evaluationDataset": dataset,
        "displayName": title,
        # Unless it is told otherwise, CES calls the real backends.
        "config": {"toolCallBehaviour": "REAL" if app.evaluates_for_real else "FAKE"},
    }
    operation = session.request_once("POST", f"https://{CES_API}/{_BETA}/{app.name}:runEvaluation", asked)
    run = _finished(session, app, operation["name"], title, tell)
    progress = run.get("progress", {})
    total, passed = progress.get("totalCount", 0), progress.get("passedCount", 0)
    if run.get("state") != "COMPLETED":
        cause = f"Its evaluations ended as {run.get('state')}."
    elif last_segment(run.get("appVersion", "")) != version:
        cause = "CES evaluated another version."
    elif not total:
        cause = "The dataset has no evaluation, so it proves nothing."
    elif passed != total:
        names = _failures(session, app, run)
        cause = f"Only {passed} of {total} evaluations passed." + f" These failed: {names}." * bool(names)
    else:
        return
    raise CxwireError(f"{version} is not served. {cause}", f"See the run `{title}` in the console.")


def _finished(session: Session, app: App, operation: str, title: str, tell: Callable[[str], None]) -> Json:
    deadline, pause, said = time.monotonic() + 60 * _PATIENCE_MINUTES, 0.1, ""
    run: Json | None = None
    while time.monotonic() < deadline:
        state = find(session, operation, version=_BETA) or {}
        if run:
            run = find(session, run["name"], version=_BETA)
        else:
            listed = pages(session, app.name, "evaluationRuns", version=_BETA)
            run = next((each for each in listed if title == each.get("displayName")), None)
        if run:
            progress = run.get("progress", {})
            line = f"Evaluated {progress.get('completedCount', 0)} of {progress.get('totalCount', 0)}."
            if line != said:
                tell(said := line)
            if run.get("state") in ("COMPLETED", "ERROR", "CANCELLED"):
                return run
        if "error" in state or (state.get("done") and not run):
            why = state.get("error", {}).get("message", "CES lists no such run")
            raise CxwireError(f"The evaluations did not run, so nothing was released: {why}")
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
    raise CxwireError(
        f"The evaluations did not end within {_PATIENCE_MINUTES} minutes, so nothing was released.",
        "Name a smaller dataset in `release.evaluations`.",
    )


def _failures(session: Session, app: App, run: Json) -> str:
    """By their ids for whoever may not read evaluations, which can hold real conversations."""
    summaries = run.get("evaluationRunSummaries", {})
    failed = [
        last_segment(name)
        for name, each in summaries.items()
        if each.get("failedCount") or each.get("errorCount")
    ]
    try:
        listed = pages(
            session,
            app.name,
            "evaluations",
            version=_BETA,
            fields="evaluations(name,displayName),nextPageToken",
        )
        names = {last_segment(each["name"]): each.get("displayName") for each in listed}
    except ApiError:
        names = {}
    return str(joined(sorted(names.get(each) or each for each in failed), most=_MOST_NAMED))
