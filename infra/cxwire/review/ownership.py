"""What a deployment would create or delete, told by what each thing is and never by its key."""

from collections.abc import Collection, Iterator
from pathlib import Path

from cxwire.review.changes import Change, Kind, Side
from cxwire.stack import Stack
from cxwire.stack.remotes import AgentEngine, CloudRun
from cxwire.wiring.kinds.agent_engine import hosted_engine

_Fate = tuple[Kind, str]
_KEPT: _Fate = ("other", "leaves the stack, and is kept.")
_DELETED: _Fate = ("destructive", "is deleted.")
_PROTECTED: _Fate = ("destructive", "would be deleted. It is protected, so the deployment stops there.")


def ownership_changes(before: Side, after: Side, changed: Collection[Path]) -> Iterator[Change]:
    old, new = dict(_owned(before)), dict(_owned(after))
    # A secret that becomes `existing` is handed over, not deleted.
    named = {("secret", _secret(after.stack, name)) for name in after.stack.secrets}
    for noun, name in sorted(old.keys() - new.keys() - named):
        kind, fate = old[noun, name]
        yield Change(kind, f"The {noun} {{}} {fate}", (name,))
    for noun, name in sorted(new.keys() - old.keys()):
        runs_code = noun in ("Cloud Run service", "engine")
        yield Change("gained" if runs_code else "other", f"The {noun} {{}} is created.", (name,))
    for name, remote in after.stack.remotes.items():
        if source := getattr(getattr(remote, "deploy", None), "source", None):
            folder = source.resolve()
            for path in sorted(path for path in changed if path.is_relative_to(folder)):
                yield Change("gained", "{} runs new code: {}.", (name, str(path.relative_to(folder.parent))))
    as_files = {tool.name for tool in after.wiring.tools if not tool.managed}
    for tool in before.wiring.tools:
        if tool.managed and tool.name in as_files:
            yield Change(
                "destructive", "The tool {} is deleted, until a bundle brings it back.", (tool.name,)
            )
    for api in sorted(set(after.wiring.apis) - set(before.wiring.apis)):
        yield Change("other", "The API {} is enabled in {}.", (api.service, api.project))


def _secret(stack: Stack, name: str) -> str:
    return f"{stack.project_id(stack.secrets[name].project)}/{name}"


def _owned(side: Side) -> Iterator[tuple[tuple[str, str], _Fate]]:
    stack, wiring = side.stack, side.wiring
    for name, secret in stack.secrets.items():
        if secret.source != "existing":
            kept = secret.on_destroy == "keep" if secret.on_destroy else secret.source == "manual"
            fate: _Fate = _KEPT if kept else ("destructive", "is deleted, with all its versions.")
            yield ("secret", _secret(stack, name)), fate
    for account in wiring.accounts:
        fate = ("destructive", "is deleted. Grants that others made to it do not return if it is made again.")
        yield ("service account", account.email), fate
    for name, app in stack.apps.items():
        if app.create:
            fates = {"refuse": _PROTECTED, "keep": _KEPT, "delete": _DELETED}
            yield ("app", wiring.apps[name]), fates[app.create.on_destroy]
    for name, remote in stack.remotes.items():
        if isinstance(remote, CloudRun) and remote.deploy:
            service = f"{stack.project_id(remote.project)}/{remote.region}/{remote.service}"
            yield ("Cloud Run service", service), _PROTECTED if remote.deploy.protect else _DELETED
        elif isinstance(remote, AgentEngine) and remote.deploy:
            engine = hosted_engine(name, remote, stack)
            yield ("engine", f"{engine.project}/{engine.region}/{engine.display_name}"), _DELETED
    for entry in wiring.registry_entries:
        yield ("registry entry", f"{entry.project}/{entry.location}/{entry.id}"), ("other", "is withdrawn.")
