"""Holds new entries against the tools that they came from, so that `up` changes none of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from cxwire.commands.adopt.draft import Draft
from cxwire.commands.adopt.entries import Entry
from cxwire.errors import InputError
from cxwire.wiring import Target, Tool, Wiring
from cxwire.wiring.targets import Json
from cxwire.wiring.tool_fields import DeclaredTool, differences


@dataclass
class Fitting:
    """`completed` fills in a wiring's project numbers. `left_out` gains a label and a reason."""

    draft: Draft
    completed: Callable[[Wiring], Wiring]
    by_id: Callable[[str], str]
    left_out: list[tuple[str, str]] = field(default_factory=list)

    def fit(self, entries: list[Entry]) -> tuple[list[Entry], Wiring]:
        """The entries that describe their tools, and the stack with those in it."""
        try:
            wiring = self.wiring(entries)
        except InputError:
            self.wiring([])  # a fault that is no entry's
            wiring = self.wiring(entries := list(self._valid(entries)))
        if [each for each in entries if self._respell(each, wiring) | self._share(each, wiring, entries)]:
            wiring = self.wiring(entries)
        tools, fitting = self.tools(wiring), []
        for entry in entries:
            differing = set(self.differing(tools[entry.key], entry.tool.body))
            differing -= {"apiAuthentication"} if not entry.tool.use.auth else set()
            if differing and tools[entry.key].managed:
                why = (
                    "a stack cannot say it as it is, and `up` would change its "
                    f"{', '.join(sorted(differing))}"
                )
                self.left_out.append((entry.tool.use.label, why))
            else:
                fitting.append(entry)
        return fitting, wiring if fitting == entries else self.wiring(fitting)

    def wiring(self, entries: list[Entry]) -> Wiring:
        return self.completed(self.draft.wiring(entries))

    def tools(self, wiring: Wiring) -> dict[str, Tool]:
        return {tool.remote: tool for tool in wiring.all_tools if tool.app_key == self.draft.app_key}

    def differing(self, tool: Tool, live: Json) -> list[str]:
        return differences(DeclaredTool(tool.body, tool.stated), live, by_id=self.by_id)

    def _valid(self, entries: list[Entry]) -> Iterator[Entry]:
        """Those of a list that is at fault which are not, found by halving it."""
        middle = len(entries) // 2
        for half in filter(None, (entries[:middle], entries[middle:])):
            try:
                self.draft.wiring(half)
            except InputError as error:
                if half[1:]:
                    yield from self._valid(half)
                else:
                    self.left_out.append(
                        (half[0].tool.use.label, f"a stack would refuse it: {error.cause.rstrip('.')}")
                    )
            else:
                yield from half

    def _respell(self, entry: Entry, wiring: Wiring) -> bool:
        """Keep the tool's own spelling of an address that the other keys would spell otherwise."""
        derived = wiring.targets[entry.key].url
        if not entry.remote or "url" in entry.remote or derived.rstrip("/") == entry.url.rstrip("/"):
            return False
        entry.remote.pop("path", None)
        entry.remote["url"] = entry.url
        return True

    def _share(self, entry: Entry, wiring: Wiring, entries: list[Entry]) -> bool:
        """Use a remote that the stack has already, if this app does not call it yet."""
        if not (stack := self.draft.stack) or not entry.remote:
            return False
        called = stack.apps[self.draft.app_key].calls if self.draft.app_key in stack.apps else {}
        taken = {*called, *(each.key for each in entries)}
        ours = _backend(replace(wiring.targets[entry.key], url=entry.url))
        key = next(
            (key for key in stack.remotes if key not in taken and _backend(wiring.targets[key]) == ours), None
        )
        if key:
            entry.key, entry.remote, entry.secrets = key, None, {}
        return bool(key)


def _backend(target: Target) -> object:
    card = target.card and target.ces_card() | {"name": "", "supportedInterfaces": []}
    spoken = target.card and (target.card.interface.binding, target.card.interface.version)
    document: object = target.document.data | {"servers": []} if target.document else None
    return target.url.rstrip("/"), target.auth.config, target.speaks, target.via, card, spoken, document
