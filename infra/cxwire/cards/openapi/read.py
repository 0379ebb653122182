"""OpenAPI documents as people save them, in YAML or JSON. Nothing is fetched."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cxwire.cards.openapi.faults import version_faults
from cxwire.cards.openapi.model import METHODS, ApiDocument, Operation, Parameter, Tree, followed, path_items
from cxwire.cards.openapi.parse import data_of, lines_of, text_of
from cxwire.errors import FileError, Problem

_LONGEST_ID = 48  # the model's name for it begins with the toolset's


def read_openapi(content: bytes, path: Path) -> ApiDocument:
    """The document in `content`, which came from `path`, or a `FileError`. Uploading judges the rest."""
    text = text_of(content, path)
    data = completed(data_of(text, path))
    for keys, cause, fix in version_faults(data):
        raise FileError([Problem(lines_of(text, path).locate(keys), cause, fix)])
    return ApiDocument(
        title=data["info"]["title"],
        description=str(data["info"].get("description") or "").strip(),
        version=data["info"]["version"],
        servers=tuple(filter(None, map(address, _listed(data.get("servers"))))),
        operations={each.id: each for each in _operations(data)},
        data=data,
        file=path,
        lines=lambda: lines_of(text, path),
    )


def completed(data: Any) -> Any:
    """With a title, a version, and an id for each operation, which follows from its method and its path."""
    if not isinstance(data, dict):
        return data
    info = _map(data.get("info"))
    data["info"] = info | {
        key: str(info.get(key) or default) for key, default in (("title", "API"), ("version", "1"))
    }
    data["paths"] = _map(data.get("paths"))
    found = []
    for path, item in path_items(data).items():
        # A copy of its own, since an alias or a reference may have one operation stand in two places.
        item = {
            k: _filled(v) if k in METHODS else v
            for k, v in _filled(item).items()
            if k not in METHODS or isinstance(v, dict)
        }
        data["paths"][path] = item
        found += [(f"{method} {path}", item[method]) for method in METHODS if method in item]
    wanted = {
        label: str(
            each.get("operationId")
            or "_".join(re.findall(r"[A-Za-z\d]+", label.replace("{", " by "), re.ASCII))
        )
        for label, each in found
    }
    uses = Counter(wanted.values())
    for label, each in found:
        name = wanted[label]
        if not each.get("operationId") and (uses[name] > 1 or len(name) > _LONGEST_ID):
            name = f"{name[: _LONGEST_ID - 7]}_{hashlib.sha256(label.encode()).hexdigest()[:6]}"
        each["operationId"] = name
    return data


def _operations(data: Tree) -> Iterator[Operation]:
    for path, item in path_items(data).items():
        for method in (each for each in item if each in METHODS):
            operation = item[method]
            listed = (
                followed(data, each)
                for holder in (item, operation)
                for each in _listed(holder.get("parameters"))
            )
            parameters = (
                _parameter(str(each["name"]), str(each["in"]), each)
                for each in listed
                if {"name", "in"} <= each.keys()
            )
            bodies = _map(followed(data, _map(operation.get("requestBody"))).get("content"))
            yield Operation(
                id=operation["operationId"],
                method=method.upper(),
                path=path,
                summary=" ".join(str(operation.get("summary") or operation.get("description") or "").split()),
                parameters=(*{(each.name, each.place): each for each in parameters}.values(),),
                bodies={
                    media: {
                        name: _parameter(name, "query", _map(how))
                        for name, how in _map(_map(each).get("encoding")).items()
                    }
                    for media, each in bodies.items()
                },
            )


def _parameter(name: str, place: str, stated: Tree) -> Parameter:
    style = str(stated.get("style") or ("form" if place in ("query", "cookie") else "simple"))
    return Parameter(
        name=name,
        place=place,
        required=stated.get("required") is True or place == "path",
        style=style,
        explode=stated.get("explode", style == "form") is True,
        reserved=stated.get("allowReserved") is True,
        as_json=any(
            "json" in each for each in (*_map(stated.get("content")), str(stated.get("contentType")))
        ),
    )


def address(server: Tree) -> str:
    url = str(server.get("url") or "")
    for name, variable in _map(server.get("variables")).items():
        url = url.replace(f"{{{name}}}", str(_map(variable).get("default", "")))
    return url


def _map(value: object) -> Tree:
    return value if isinstance(value, dict) else {}


def _listed(value: object) -> list[Tree]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _filled(value: Tree) -> Tree:
    return {key: each for key, each in value.items() if each is not None}
