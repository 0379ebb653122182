"""What a deployment would create or delete, told by what each thing is and never by its key."""

from collections.abc import Collection, Iterator
from pathlib import Path

from cxwire.commands.plan.changes import Change, Kind
from cxwire.wiring import Wiring
from cxwire.wiring.owned import Engine, Hosted, Owned, Secret


def ownership_changes(before: Wiring, after: Wiring, changed: Collection[Path]) -> Iterator[Change]:
    old, new = ({(each.noun, each.label): each for each in side.owned} for side in (before, after))
    # A secret that becomes `existing` is handed over, not deleted.
    named = {(Secret.noun, secret.label) for secret in after.secrets.values()}
    for noun, name in sorted(old.keys() - new.keys() - named):
        kind, fate = _fate(old[noun, name])
        yield Change(kind, f"The {noun} {{}} {fate}", (name,))
    for (noun, name), owned in sorted(new.items(), key=lambda item: item[0]):
        if (noun, name) not in old:
            yield Change(
                "gained" if isinstance(owned, Hosted) else "other", f"The {noun} {{}} is created.", (name,)
            )
        elif owned.hand_over and owned.hand_over != old[noun, name].hand_over:
            yield Change("other", f"The {noun} {{}} is handed over to {{}}.", (name, owned.hand_over))
    tools = {tool.name for tool in after.all_tools}
    for tool in before.all_tools:
        if tool.adopt and tool.managed and not tool.hand_over and tool.name not in tools:
            template = "The adopted tool {} is deleted from {}, with the settings that it had in the console."
            yield Change("destructive", template, (tool.display_name, tool.app_key))
    for hosted in (each for each in after.hosted if each.source):
        folder = Path(str(hosted.source)).resolve()
        for path in sorted(path for path in changed if path.is_relative_to(folder)):
            yield Change(
                "gained", "{} runs new code: {}.", (hosted.remote, str(path.relative_to(folder.parent)))
            )
    for api in sorted(set(after.apis) - set(before.apis)):
        yield Change("other", "The API {} is enabled in {}.", (api.service, api.project))


def _fate(owned: Owned) -> tuple[Kind, str]:
    if owned.hand_over or owned.on_removal == "keep":
        return "other", "leaves the stack, and is kept."
    if owned.on_removal == "refuse":
        return "destructive", "would be deleted. It is protected, so the deployment stops there."
    if isinstance(owned, Engine):
        spared = "is deleted. If it has sessions, the deployment stops before any change."
        return "destructive", "is deleted, with its sessions." if owned.disposable else spared
    return "destructive" if owned.loses_data else "other", owned.removal
