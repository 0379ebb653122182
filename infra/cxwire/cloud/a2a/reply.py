"""Collects an agent's answer, as the bridge's reader gives it, into one `Reply`.

Agents often send the same text several times, so `said_once` and `LiveText` leave out the repeats.
"""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from cxwire.bridge.relay.protocol import Json, NotA2A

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


def _is_working_out(item: Json) -> bool:
    """Whether it is a thought or a tool's step. ADK writes `adk_thought`; others use their own prefix."""
    marks = {
        key.lower().rpartition("_")[2]: str(value).lower() for key, value in item.get("metadata", {}).items()
    }
    # A long-running call is how ADK puts a question to the caller.
    return marks.get("thought") == "true" or (marks.get("type") in _STEPS and marks.get("running") != "true")


def _is_users(item: Json) -> bool:
    return item.get("role") == "ROLE_USER"


def _text(item: Json) -> str:
    """What a message or an artifact says to the user."""
    if _is_users(item) or _is_working_out(item):
        return ""
    return "".join(_part_text(part) for part in item["parts"] if not _is_working_out(part))


def _part_text(part: Json) -> str:
    if "text" in part:
        return str(part["text"])
    if "data" in part:
        return json.dumps(part["data"], ensure_ascii=False)
    about = ", ".join(part[key] for key in ("filename", "mediaType", "url") if key in part)
    return f"[a file: {about}]" if about else "[a file]"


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
    # Gemini Enterprise's own: its session, and the token by which Google's support finds the answer.
    session: str | None = None
    assist_token: str | None = None

    @property
    def failed(self) -> bool:
        return self.state in ("failed", "rejected", "canceled", "auth_required")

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

    @property
    def has_answer(self) -> bool:
        """Whether it holds more than reports of progress."""
        return any(each.carrier != "progress" for each in self._passages.values())

    def add(self, event: Json) -> str:
        """Takes what `read_reply` or `read_event` gave, and returns the text that can now be shown."""
        if not event:
            return ""
        self._empty = False
        if message := event.get("message"):  # a stream of messages is one text, in pieces
            return self._take(message, "message", "", append=True)
        [item] = event.values()
        self._note(item)
        if artifact := item.get("artifact"):
            return self._take(artifact, "artifact", artifact.get("artifactId", ""), append="append" in item)
        if "id" in item:
            self._facts["task_id"] = item["id"]
        state = item["status"]["state"].removeprefix("TASK_STATE_").lower()
        if state != "unspecified" or "state" not in self._facts:
            self._facts["state"] = state
        since_asked = itertools.takewhile(lambda each: not _is_users(each), reversed(item.get("history", ())))
        self._history = next(filter(None, map(_text, since_asked)), self._history)
        artifacts = item.get("artifacts", ())
        if listed := {each["artifactId"] for each in artifacts}:  # a draft that the task lacks is withdrawn
            for key in [key for key in self._passages if key[0] == "artifact" and key[1] not in listed]:
                self._passages[key].text = ""
        shown = [self._take(each, "artifact", each["artifactId"]) for each in artifacts]
        if message := item["status"].get("message"):
            working = self._facts["state"] in ("submitted", "working")
            shown.append(self._take(message, "progress" if working else "outcome", ""))
        return "".join(shown)

    def reply(self) -> Reply:
        if self._empty:
            raise NotA2A("it is neither a message nor a task")
        text = said_once(list(self._passages.values())) or self._history
        return Reply(text=text, variables=self._variables, **self._facts)

    def _take(self, item: Json, carrier: Carrier, name: str, *, append: bool = False) -> str:
        if not _is_users(item):
            self._note(item)
        if not (text := _text(item)):
            return ""
        key: tuple[Carrier, str | int] = (carrier, name or len(self._passages))
        if append and not name:
            key = next((each for each in reversed(self._passages) if each[0] == carrier), key)
        passage = self._passages.setdefault(key, TextBlock(carrier))
        passage.text = passage.text + text if append else text
        return self.live.more(passage)

    def _note(self, item: Json) -> None:
        ids = {"context_id": item.get("contextId"), "task_id": item.get("taskId")}
        self._facts |= {key: value for key, value in ids.items() if value}
        match item.get("metadata"):
            case {"sessionInfo": {"session": str(session)}}:
                self._facts["session"] = session
        if isinstance(token := item.get("metadata", {}).get("assistToken"), str):
            self._facts["assist_token"] = token
        if raw := item.get("metadata", {}).get(CONTEXT_KEY):
            try:
                context = _AgentContext.model_validate(json.loads(raw) if isinstance(raw, str) else raw)
            except ValueError:
                self._facts["unread_context"] = str(raw)
                return
            self._variables |= context.variables
            self._facts["closed"] = context.session_metadata.closed
