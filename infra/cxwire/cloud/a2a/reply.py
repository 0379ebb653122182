"""An agent's answer, put together from a message, a task or a stream of updates in any dialect."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from cxwire.cloud.a2a.wire import Event, Item, Wire
from cxwire.cloud.a2a.wording import Carrier, LiveText, Passage, said_once

CONTEXT_KEY = "gecx_a2a_agent_context"


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What an agent answered.

    `state` is a task's, such as `completed` or `input_required`, and None for a plain message.
    """

    text: str
    context_id: str | None = None
    task_id: str | None = None
    state: str | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    closed: bool = False
    # Google publishes no format for the context, so one that cannot be read must not cost the answer.
    unread_context: str | None = None

    @property
    def failed(self) -> bool:
        return self.state in ("failed", "rejected", "canceled", "cancelled", "auth_required")

    @property
    def unfinished(self) -> bool:
        return self.state in ("submitted", "working")


class _SessionMetadata(Wire):
    closed: bool = False


class _AgentContext(Wire):
    variables: dict[str, Any] = Field(default_factory=dict)
    session_metadata: _SessionMetadata = _SessionMetadata()


class Transcript:
    """Collects the events of one answer."""

    def __init__(self) -> None:
        self.live = LiveText()
        self._passages: dict[tuple[Carrier, str | int], Passage] = {}
        self._facts: dict[str, Any] = {}
        self._variables: dict[str, Any] = {}
        self._history = ""
        self._empty = True

    def add(self, raw: object) -> str:
        """The text that can be shown after this event. Raises ValueError for what is no A2A event."""
        event = Event.read(raw)
        item = event.message or event.task or event.status_update or event.artifact_update
        if item is None:
            return ""
        self._empty = False
        if event.task:
            self._facts.setdefault("state", "unspecified")  # protobuf's JSON leaves that state out
            if item.id:
                self._facts["task_id"] = item.id
        if item.status.state:
            self._facts["state"] = (
                item.status.state.upper().removeprefix("TASK_STATE_").lower().replace("-", "_")
            )
        since_asked = itertools.takewhile(lambda each: not each.is_users, reversed(item.history))
        self._history = next(filter(None, (each.text for each in since_asked)), self._history)
        # A stream of messages is one text, in pieces.
        shown = [self._take(item, "message", "", append=True)]
        if item.artifact:
            shown.append(self._take(item.artifact, "artifact", item.artifact.artifact_id, append=item.append))
        shown += [self._take(each, "artifact", each.artifact_id) for each in item.artifacts]
        if message := item.status.message:
            working = self._facts.get("state") in ("submitted", "working")
            shown.append(self._take(message, "progress" if working else "outcome", ""))
        return "".join(shown)

    def reply(self) -> Reply:
        if self._empty:
            raise ValueError("neither a message nor a task")
        text = said_once(list(self._passages.values())) or self._history
        return Reply(text=text, variables=self._variables, **self._facts)

    def _take(self, item: Item, carrier: Carrier, name: str, *, append: bool = False) -> str:
        if not item.is_users:
            self._note(item)
        if not item.text:
            return ""
        key: tuple[Carrier, str | int] = (carrier, name or len(self._passages))
        if append and not name:
            key = next((each for each in reversed(self._passages) if each[0] == carrier), key)
        passage = self._passages.setdefault(key, Passage(carrier))
        passage.text = passage.text + item.text if append else item.text
        return self.live.more(passage)

    def _note(self, item: Item) -> None:
        self._facts |= {key: value for key in ("context_id", "task_id") if (value := getattr(item, key))}
        if raw := item.metadata.get(CONTEXT_KEY):
            try:
                context = _AgentContext.model_validate(json.loads(raw) if isinstance(raw, str) else raw)
            except ValueError:
                self._facts["unread_context"] = str(raw)
                return
            self._variables |= context.variables
            self._facts["closed"] = context.session_metadata.closed
