"""Reads an agent's answer: a message, a task or a stream of updates, in any dialect of A2A.

`Event` parses what arrives, and `Transcript` collects the events into one `Reply`. Agents often send the same
text several times, so `said_once` and `LiveText` leave out the repeats.
"""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

_STEPS = (
    *("function_call", "function_response", "tool_call", "tool_response"),
    *("executable_code", "code_execution_result"),
)
Carrier = Literal["artifact", "message", "progress", "outcome"]
CONTEXT_KEY = "gecx_a2a_agent_context"


class Wire(BaseModel):
    """An object in either spelling of its keys. A null is a key left out."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, raw: Any) -> Any:
        return (
            {key: value for key, value in raw.items() if value is not None} if isinstance(raw, dict) else raw
        )


class _Marked(Wire):
    metadata: dict[str, Any] = Field(default_factory=dict)

    @property
    def is_working_out(self) -> bool:
        """Whether it is a thought or a tool's step. ADK writes `adk_thought`; others use their own prefix."""
        marks = {key.lower().rpartition("_")[2]: str(value).lower() for key, value in self.metadata.items()}
        # A long-running call is how ADK puts a question to the caller.
        return marks.get("thought") == "true" or (
            marks.get("type") in _STEPS and marks.get("running") != "true"
        )


class _Part(_Marked):
    text: str | None = None
    data: Any = None

    def __str__(self) -> str:
        if self.text is not None:
            return self.text
        return "[a file]" if self.data is None else json.dumps(self.data, ensure_ascii=False)


class _Status(Wire):
    state: str = ""
    message: "Item | None" = None


class Item(_Marked):
    """A message, artifact, task or update: they share their fields' meanings."""

    id: str = ""
    artifact_id: str = ""
    context_id: str = ""
    task_id: str = ""
    role: str = ""
    parts: list[_Part] = Field([], validation_alias=AliasChoices("parts", "content"))
    status: _Status = _Status.model_construct()
    artifacts: list["Item"] = Field(default_factory=list)
    history: list["Item"] = Field(default_factory=list)
    artifact: "Item | None" = None
    append: bool = False

    @property
    def is_users(self) -> bool:
        return self.role.upper() in ("ROLE_USER", "USER", "1")

    @property
    def text(self) -> str:
        """What it says to the user."""
        if self.is_users or self.is_working_out:
            return ""
        return "".join(str(part) for part in self.parts if not part.is_working_out)


class Event(Wire):
    """One of the four things that an agent sends."""

    message: Item | None = Field(None, validation_alias=AliasChoices("message", "msg"))
    task: Item | None = None
    status_update: Item | None = None
    artifact_update: Item | None = None

    @classmethod
    def read(cls, raw: Any) -> "Event":
        """Parses an event, or raises ValueError. JSON-RPC 0.3 and some other servers send it unwrapped."""
        if isinstance(raw, dict):
            raw = raw.get("result", raw)
        if isinstance(raw, dict):
            if "artifact" in raw:
                raw = {"artifactUpdate": raw}
            elif isinstance(raw.get("status"), dict):
                raw = {"statusUpdate" if raw.keys() & {"taskId", "task_id"} else "task": raw}
            elif isinstance(raw.get("parts", raw.get("content")), list):
                raw = {"message": raw}
        return cls.model_validate(raw)


@dataclass(eq=False)
class TextBlock:
    """The text of one artifact, of the direct messages, or of one status. `shown` has been passed on."""

    carrier: Carrier
    text: str = ""
    shown: str = ""


def squashed(text: str) -> str:
    """The text without white space, since a repeated answer is often spaced differently."""
    return "".join(text.split())


def said_once(passages: Sequence[TextBlock]) -> str:
    """The answer without repeats. Agents send it in statuses, in an artifact, and in the last status."""
    words = {each: said for each in passages if (said := squashed(each.text))}
    progress = [each for each in words if each.carrier == "progress"]
    wholes: set[str] = set()
    kept: list[TextBlock] = []
    for carrier in ("artifact", "message", "outcome"):
        for each in (each for each in words if each.carrier == carrier):
            if words[each] not in wholes:
                kept = [*_without_ending(kept, words[each], words), each]
                wholes.add(words[each])
        wholes.add("".join(words[each] for each in kept))
    if not kept and progress:
        kept = [progress.pop()]
        wholes.add(words[kept[0]])
    progress = [each for each in progress if words[each] not in wholes]
    for whole in sorted(wholes):
        progress = _without_ending(progress, whole, words)
    chosen = {*kept, *progress}
    return "\n".join(each.text for each in words if each in chosen)


def _without_ending(pieces: list[TextBlock], whole: str, words: dict[TextBlock, str]) -> list[TextBlock]:
    """`pieces` without the last few, if those add up to `whole`."""
    end = len(whole)
    for index in reversed(range(len(pieces))):
        if not whole.endswith(words[pieces[index]], 0, end):
            break
        if not (end := end - len(words[pieces[index]])):
            return pieces[:index]
    return pieces


class LiveText:
    """Decides what of an unfinished answer can be shown. What may prove a repeat is held back."""

    def __init__(self) -> None:
        self._shown = ""
        self._last: TextBlock | None = None

    def more(self, passage: TextBlock) -> str:
        if not passage.text.startswith(passage.shown):
            return ""  # a correction, which cannot be shown as an addition
        piece = passage.text[len(passage.shown) :]
        words = squashed(piece)
        repeats = self._shown.endswith if passage.carrier == "progress" else self._shown.__contains__
        if not piece or (not passage.shown and repeats(words)):
            return ""
        gap = "" if self._last in (None, passage) else "\n"
        passage.shown, self._last = passage.text, passage
        self._shown += words
        return gap + piece

    def rest(self, answer: str) -> str:
        """The end of `answer` that was held back, if what has been shown is its start."""
        if not squashed(answer).startswith(self._shown):
            return ""
        ends = [0, *(at for at, character in enumerate(answer, 1) if not character.isspace())]
        rest = answer[ends[len(self._shown)] :]
        return rest if rest.strip() else ""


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
        self._passages: dict[tuple[Carrier, str | int], TextBlock] = {}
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
        passage = self._passages.setdefault(key, TextBlock(carrier))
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
