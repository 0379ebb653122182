"""Finds the parts of the project's own code that may do more in a deployment than they do offline.

It reads the source, so it reports a place whether or not this run came to it.
"""

import ast
import builtins
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_APPLY = "Its callback may create resources, and does not run offline if the value is not known yet."
_DRY_RUN = "The program may do more in a deployment than in a preview."
_BUILTINS = set(dir(builtins)) - {"eval", "exec", "globals", "locals", "vars", "__import__"}
# What these hold is put into a text, compared or stored. It is not called.
_DATA = (ast.FormattedValue, ast.BinOp, ast.Compare, ast.Dict)


def blind_spots(file: Path, root: Path) -> Iterator[tuple[str, str]]:
    """Each such place in one Python file, with the reason why the rules cannot follow it."""
    source, at = _Source(ast.parse(file.read_bytes())), f"at {os.path.relpath(file, root)}"
    for node in source.nodes:
        match node:
            case ast.Call(func=ast.Attribute(attr="apply") as method):
                if any(map(source.may_create, [*node.args, *(each.value for each in node.keywords)])):
                    yield f".apply() {at}:{method.end_lineno}", _APPLY
            case ast.Attribute(attr="is_dry_run"):
                yield f"is_dry_run() {at}:{node.end_lineno}", _DRY_RUN
            case ast.Name(id=name) if source.imports.get(name, name).endswith("is_dry_run"):
                yield f"is_dry_run() {at}:{node.lineno}", _DRY_RUN


class _Source:
    """What the names in one file stand for. Scopes are ignored, so a name with two meanings is suspect."""

    def __init__(self, tree: ast.Module) -> None:
        self.nodes = list(ast.walk(tree))
        self.imports = dict(pair for node in self.nodes for pair in _imported(node))
        self._definitions = [
            node
            for node in self.nodes
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        ]
        self._variables = _variables(tree)
        origins = {name: path.partition(".")[0] for name, path in self.imports.items()}
        standard = {name for name, module in origins.items() if module in sys.stdlib_module_names}
        self._code = {node.name for node in self._definitions} | (origins.keys() - standard)
        self._harmless = (_BUILTINS | standard) - self._code - self._variables

    def may_create(self, callback: ast.expr) -> bool:
        """False only if all that it can call is Python's standard library, or a method of its argument."""
        bodies: list[ast.AST] = [callback]
        if isinstance(callback, ast.Name) and callback.id not in {*self._variables, *self.imports}:
            bodies = [node for node in self._definitions if node.name == callback.id] or bodies
        return any(self._reaches_out(body, self._harmless | _variables(body)) for body in bodies)

    def _reaches_out(self, node: ast.AST, harmless: set[str], *, as_data: bool = False) -> bool:
        if isinstance(node, ast.Name):
            return node.id not in harmless and (node.id in self._code or not as_data)
        as_data = isinstance(node, _DATA) or (as_data and isinstance(node, ast.Attribute | ast.Subscript))
        return any(self._reaches_out(each, harmless, as_data=as_data) for each in ast.iter_child_nodes(node))


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import statement binds, with the dotted path of what it imports."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        module = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            yield alias.asname or alias.name.partition(".")[0], module + alias.name


def _variables(tree: ast.AST) -> set[str]:
    """The names of its parameters, and those that it assigns to."""
    nodes = list(ast.walk(tree))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {node.arg for node in nodes if isinstance(node, ast.arg)}
