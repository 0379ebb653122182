"""CX Agent Studio's context: JSON text in a message's metadata."""

import json
from collections.abc import Sequence

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.errors import invalid

_KEY = "gecx_a2a_agent_context"


def write_context(variables: Json, *, closed: bool = False, history: Sequence[Json] = ()) -> Json:
    context = {"variables": variables, "sessionMetadata": {"closed": closed}}
    return {_KEY: json.dumps(context | {"history": history} if history else context)}


def read_context(*holders: Json) -> tuple[Json, bool]:
    """The variables and whether the session is closed, from the last holder that has a context."""
    texts = [each["metadata"][_KEY] for each in holders if _KEY in each.get("metadata", ())]
    try:
        context = json.loads(texts[-1]) if texts else {}
        return dict(context.get("variables", {})), bool(context.get("sessionMetadata", {}).get("closed"))
    except (ValueError, TypeError, AttributeError):
        raise invalid(f"{_KEY} is not a serialized AgentContext.") from None
