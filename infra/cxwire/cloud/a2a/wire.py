"""The events of an answer as they come: A2A 1.0 or 0.3, over HTTP+JSON or JSON-RPC, wrapped or bare."""

import json
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

_STEPS = (
    *("function_call", "function_response", "tool_call", "tool_response"),
    *("executable_code", "code_execution_result"),
)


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
    message_id: str = ""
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
        """Raises ValueError. JSON-RPC 0.3 sends events bare, and so do some servers that should not."""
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
