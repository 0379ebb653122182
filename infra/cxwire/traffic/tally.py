"""Counts of calls, in memory that does not grow with the number of conversations."""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from cxwire.output import Finding
from cxwire.traffic.causes import Cause
from cxwire.traffic.spans import Conversation
from cxwire.wiring import Tool, Wiring

DRAFT = "draft"
_EXAMPLES = 3


class Key(NamedTuple):
    """`tool` is a tool's or a toolset's name in the app; `operation` is empty for a tool."""

    app: str
    tool: str
    operation: str
    version: str


@dataclass
class Failures:
    """Those of one cause. `conversations` are the ids of the latest few."""

    first: datetime
    last: datetime
    count: int = 0
    _latest: dict[str, datetime] = field(default_factory=dict)

    def add(self, at: datetime, conversation: str) -> None:
        self.count, self.first, self.last = self.count + 1, min(self.first, at), max(self.last, at)
        self._latest[conversation] = max(at, self._latest.get(conversation, at))
        if len(self._latest) > _EXAMPLES:
            del self._latest[self.conversations[-1]]

    @property
    def conversations(self) -> list[str]:
        return sorted(self._latest, key=lambda each: (self._latest[each], each), reverse=True)


@dataclass
class Row:
    """The calls of one operation in one version. `declared` is the stack's tool, if it allows them."""

    key: Key
    declared: Tool | None
    calls: int = 0
    causes: dict[Cause, Failures] = field(default_factory=dict)
    failed_by_minute: Counter[int] = field(default_factory=Counter)
    times: Counter[int] = field(default_factory=Counter)
    """How many took each number of milliseconds, to three significant digits."""

    @property
    def failed(self) -> int:
        return sum(each.count for each in self.causes.values())

    def percentile(self, percent: int) -> int | None:
        """By nearest rank, so it is the time of a real call."""
        left = math.ceil(self.times.total() * percent / 100)
        for milliseconds in sorted(self.times):
            if (left := left - self.times[milliseconds]) <= 0:
                return milliseconds
        return None


class Tally:
    """`unknown` holds whatever keeps the counts from being the whole story."""

    def __init__(self, wiring: Wiring, period: tuple[datetime, datetime] | None = None) -> None:
        self.period, self.conversations = period, 0
        self.rows: dict[Key, Row] = {}
        self.unknown: list[Finding] = []
        self.untraced: Counter[str] = Counter()
        self._tools = wiring.all_tools
        self._by_span: dict[tuple[str, str, str], Row] = {}

    def cannot_tell(self, rule: str, subject: str, cause: str, fix: str) -> None:
        self.unknown.append(Finding(severity="unknown", rule=rule, subject=subject, cause=cause, fix=fix))

    def add(self, app: str, conversation: Conversation) -> None:
        self.conversations += 1
        self.untraced[app] += not conversation.traced
        first, last = self.period or (conversation.began, conversation.began)
        self.period = min(first, conversation.began), max(last, conversation.began)
        for call in conversation.calls:
            named = app, call.name, conversation.version
            row = self._by_span.get(named) or self._by_span.setdefault(named, self._row(*named))
            row.calls += 1
            if call.milliseconds is not None:
                whole = round(call.milliseconds)
                row.times[whole if whole < 1000 else round(whole, 3 - len(str(whole)))] += 1
            if call.cause and call.began:
                failures = row.causes.setdefault(call.cause, Failures(call.began, call.began))
                failures.add(call.began, conversation.name.rpartition("/")[2])
                row.failed_by_minute[int(call.began.timestamp()) // 60] += 1

    def _row(self, app: str, span: str, version: str) -> Row:
        """A toolset's span has its name, an underscore and the operation, and either may hold underscores."""
        fitting = []
        for tool in (each for each in self._tools if each.app_key == app):
            if tool.collection != "toolsets" and span in (tool.display_name, tool.name.in_app, tool.id):
                fitting.append((True, len(span), tool, ""))
            elif tool.collection == "toolsets" and span.startswith(f"{tool.display_name}_"):
                operation = span[len(tool.display_name) + 1 :]
                allowed = tool.operations is None or operation in tool.operations
                fitting.append((allowed, len(tool.display_name), tool, operation))
        version = DRAFT if version in ("", "-") else version
        if fitting:
            allowed, _, tool, operation = max(fitting, key=lambda each: each[:2])
            row = Row(Key(app, tool.display_name, operation, version), tool if allowed else None)
        else:
            row = Row(Key(app, span, "", version), None)
        return self.rows.setdefault(row.key, row)
