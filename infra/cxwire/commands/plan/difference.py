"""Compares the stacks of a project with those of an earlier revision."""

import contextlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cxwire.commands.plan.access import call_changes, grant_changes, marked_calls, renames
from cxwire.commands.plan.changed_files import program_folder, uncompared
from cxwire.commands.plan.changes import Change, Difference, Status
from cxwire.commands.plan.history import Revision, revision
from cxwire.commands.plan.ownership import ownership_changes
from cxwire.commands.plan.program import run_both
from cxwire.commands.plan.report import Report
from cxwire.commands.plan.settings import setting_changes
from cxwire.errors import InputError, Problem
from cxwire.stack import stack_names
from cxwire.text import quoted, suggestion
from cxwire.wiring import Known, ProjectNumber, Wirable, Wiring, load_wiring, wire


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A project against an earlier commit. `problems` are those of the stacks that no longer load."""

    commit: str
    head: str
    stacks: list[Difference]
    files: tuple[str, ...]
    report: Report
    problems: list[Problem]


def compare_with(root: Path, ref: str, only: str | None = None, report: Report | None = None) -> Comparison:
    """Of every stack on either side, or of `only`. Given a `report`, it runs none of the project's code."""
    with revision(root, ref) as earlier:
        before, now = _load_all(earlier.root), _load_all(root)
        names = sorted({*before, *now})
        if only is not None and only not in names:
            fix = suggestion(only, names) or "Create its file in stacks/."
            raise InputError(f"There is no stack {quoted(only)}, now or at {quoted(ref)}.", fix)
        names = [only] if only else names
        compared = {*_files(now, root, root), *_files(before, earlier.root, root)}
        report = report or run_both(
            root, earlier.root, code_changed=bool(uncompared(root, earlier, compared, ()))
        )
        opened = {Path(os.path.normpath(root / name)) for name in report.opened}
        files = tuple(os.path.relpath(path, root) for path in uncompared(root, earlier, compared, opened))
        stacks = [_stack(name, before.get(name), now.get(name), earlier, report, files) for name in names]
    code = program_folder(root)
    if any(path.suffix == ".py" and path.is_relative_to(code) for path in earlier.changed):
        stacks = [replace(each, program_changed=True) for each in stacks]
    problems = [p for name in names if isinstance(error := now.get(name), InputError) for p in error.problems]
    return Comparison(
        commit=earlier.commit, head=earlier.head, stacks=stacks, files=files, report=report, problems=problems
    )


def _load_all(root: Path) -> dict[str, Wiring | InputError]:
    """A change that breaks a stack, or repairs one, must still be reviewable."""
    loaded: dict[str, Wiring | InputError] = {}
    for name in stack_names(root):
        try:
            loaded[name] = load_wiring(name, root)
        except InputError as error:
            loaded[name] = error
    return loaded


def _files(stacks: dict[str, Wiring | InputError], at: Path, root: Path) -> Iterator[Path]:
    """The files that the stacks were read from, as the work tree at `root` names them."""
    for stack in stacks.values():
        if isinstance(stack, Wiring):
            inside = at.resolve()
            yield from (
                Path(os.path.normpath(root / os.path.relpath(file.resolve(), inside))) for file in stack.files
            )


def _stack(
    name: str,
    old: Wiring | InputError | None,
    new: Wiring | InputError | None,
    earlier: Revision,
    report: Report,
    files: tuple[str, ...],
) -> Difference:
    if isinstance(new, InputError):
        return Difference(stack=name, status="broken", changes=(), calls=(), problem=str(new.problems[0]))
    if isinstance(old, InputError):
        with contextlib.chdir(earlier.root):  # so that the message names the file as the user knows it
            found = compare(name, None, new, str(replace(old.problems[0], fix="")))
    else:
        found = compare(name, old, new, changed=earlier.changed)
    unreported = Change(
        "finding", "The job that runs the program gave no report, so its resources are unknown."
    )
    changes = (*found.changes, *report.changes.get(name, [unreported]))
    differs = found.status == "unchanged" and (changes or files)
    return replace(found, changes=changes, files=files, status="changed" if differs else found.status)


def compare(
    name: str, old: Wirable | None, new: Wirable | None, problem: str = "", changed: Collection[Path] = ()
) -> Difference:
    """Two versions of one stack. `changed` are the files that differ between them."""
    # A number follows from the project's id, so stating one changes nobody's access.
    sides = [wire(stack) if stack else Wiring.empty(name) for stack in (old, new)]
    numbers: Known = {ProjectNumber(p.id): p.number for side in sides for p in side.projects if p.number}
    before, after = (side.knowing(numbers) for side in sides)
    renamed = renames(before, after)
    changes = (
        *call_changes(before, after, renamed),
        *grant_changes(before, after),
        *ownership_changes(before, after, changed),
        *setting_changes(before, after, renamed),
    )
    status: Status = "changed" if changes else "unchanged"
    if not (old and new):
        status = "gone" if not new else "not comparable" if problem else "new"
    calls = marked_calls(before, after, renamed)
    return Difference(stack=name, status=status, changes=changes, calls=calls, problem=problem)
