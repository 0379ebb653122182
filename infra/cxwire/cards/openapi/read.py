"""OpenAPI documents as people save them, in YAML or JSON. Nothing is fetched."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cxwire.cards.openapi import scalars
from cxwire.cards.openapi.model import (
    METHODS,
    ApiDocument,
    Keys,
    Operation,
    Parameter,
    Tree,
    followed,
    objects,
    path_items,
    target,
)
from cxwire.document import parse_yaml
from cxwire.errors import MAX_SHOWN, FileError, Location, Problem
from cxwire.text import quoted

_Faults = Iterator[tuple[Keys, str, str]]
_ESCAPE = re.compile(rb"(\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\.", re.IGNORECASE)


def read_openapi(content: bytes, path: Path) -> ApiDocument:
    """The document in `content`, which came from `path`, or a `FileError`."""
    if path.suffix.lower() == ".json":
        content = as_yaml(content, path)
    problems: list[Problem] = []
    root = parse_yaml(content, path, problems)
    if problems:
        raise FileError(problems)
    data = scalars.load(content) if root.entries else {}
    # Each check relies on those before it.
    for check in (_version_faults, _reference_faults, _schema_faults, _operation_faults):
        if faults := list(islice(check(data), MAX_SHOWN)):
            raise FileError(Problem(root.locate(keys), cause, fix) for keys, cause, fix in faults)
    return ApiDocument(
        title=data["info"]["title"],
        description=data["info"].get("description", "").strip(),
        version=data["info"]["version"],
        servers=tuple(map(address, data.get("servers", []))),
        operations={each.id: each for each in _operations(data)},
        data=data,
        file=path,
        source=root,
    )


def as_yaml(content: bytes, path: Path) -> bytes:
    """JSON, made readable as YAML. YAML lacks only the pairs of escapes in which JSON writes an emoji."""
    try:
        json.loads(content, parse_int=str)
    except json.JSONDecodeError as error:
        fix = "JSON has double quotes, no comments and no trailing commas."
        raise FileError(
            [Problem(Location(path, error.lineno), f"This is not valid JSON: {error.msg}.", fix)]
        ) from None
    except (UnicodeDecodeError, RecursionError):
        return content  # The YAML reader refuses these too, and knows the line.
    return _ESCAPE.sub(
        lambda found: json.loads(b'"%s"' % found[1]).encode() if found[1] else found[0], content
    )


def _version_faults(data: Tree) -> _Faults:
    version = data.get("openapi")
    if "swagger" in data:
        fix = "Convert it to OpenAPI 3.0, for example with swagger2openapi."
        yield ("swagger",), "This is a Swagger 2 document; a toolset needs OpenAPI 3.", fix
    elif version is None:
        yield (
            (),
            "This is not an OpenAPI document: it has no `openapi` key.",
            "Start it with `openapi: 3.0.3`.",
        )
    elif not re.fullmatch(r"3\.[01]\.\d+", str(version)):
        cause = f"The OpenAPI version {quoted(str(version))} is not 3.0.x or 3.1.x."
        yield ("openapi",), cause, "Write all three numbers, as in `openapi: 3.0.3`."


def _reference_faults(data: Tree) -> _Faults:
    for keys, each in objects(data):
        for key in ("$ref", "$dynamicRef"):
            if not isinstance(reference := each.get(key), str):
                continue
            if not reference.startswith("#"):
                cause = f"The reference {quoted(reference)} leaves this file, and cxwire fetches nothing."
                yield (*keys, key), cause, "Copy its target into `components`, or bundle the files into one."
            elif not isinstance(found := target(data, reference), dict | bool):
                cause = f"The reference {quoted(reference)} points at no object in this file."
                yield (*keys, key), cause, "Correct it, as in `#/components/schemas/Order`."
            elif isinstance(found, dict) and followed(data, each).get("$ref") == reference:
                yield (*keys, key), f"The reference {quoted(reference)} leads back to itself.", "Define it."


def _schema_faults(data: Tree) -> _Faults:
    # Imported here: it takes longer than the whole of a plan that has no document.
    from jsonschema.exceptions import best_match
    from openapi_spec_validator import OpenAPIV30SpecValidator, OpenAPIV31SpecValidator

    base = OpenAPIV30SpecValidator if data["openapi"].startswith("3.0") else OpenAPIV31SpecValidator
    validator = type("Offline", (base,), {"resolver_handlers": {}})(data)
    fix = f"Correct it to follow OpenAPI {data['openapi']}."
    # Links are never uploaded, and the library's schema for 3.1 refuses sound ones.
    found = validator.schema_validator.iter_errors(data)
    if errors := list(islice((each for each in found if "links" not in each.absolute_path), MAX_SHOWN)):
        for error in (best_match([each]) for each in errors):
            keys = tuple(error.absolute_path)
            said = error.message.replace(repr(error.instance), "it", isinstance(error.instance, dict | list))
            yield (
                keys,
                f"{quoted(str(keys[-1])) if keys else 'The document'} is not valid: {said[:300]}.",
                fix,
            )
        return
    if unnamed := list(_identity_faults(data)):
        yield from unnamed
        return
    # These checks name no place, so each part of the document is given to them alone.
    parts: list[Keys] = [
        ("components", "schemas", name) for name in data.get("components", {}).get("schemas", {})
    ]
    for keys in (*parts, *(("paths", path) for path in path_items(data))):
        part = validator.schema_path.joinpath(*keys)
        checks = validator.keyword_validators_registry
        try:
            found = checks["path"](keys[1], part) if keys[0] == "paths" else checks["schema"](part)
            said = next((error.message for error in found), "")
        except Exception as error:  # The library assumes that a reference leads to the right sort of object.
            said = f"it could not be checked ({type(error).__name__}); look at its references"
        if said:
            yield keys, f"{quoted(str(keys[-1]))} is not valid: {said[:300]}.", fix


def _identity_faults(data: Tree) -> _Faults:
    seen: dict[str, str] = {}
    for path, item in path_items(data).items():
        for method in (each for each in item if each in METHODS and isinstance(item[each], dict)):
            keys, label = ("paths", path, method), f"{method.upper()} {quoted(path)}"
            if not (name := str(item[method].get("operationId", ""))):
                yield keys, f"{label} has no `operationId`.", "Add one: the model calls the operation by it."
            elif seen.setdefault(name, label) != label:
                cause = f"The operation id {quoted(name)} is also that of {seen[name]}."
                yield (*keys, "operationId"), cause, "Give each operation an id of its own."


def _operation_faults(data: Tree) -> _Faults:
    for path in path_items(data):
        if re.search(r"^//|\\|/(\.|%2e){2}(/|$)", path, re.IGNORECASE):
            cause = f"The path {quoted(path)} could lead away from the stack's address."
            yield ("paths", path), cause, "Write it with one leading slash, and without `..`."
    if not any(_operations(data)):
        yield ("paths",), "The document has no operations.", "Describe at least one under `paths`."


def _operations(data: Tree) -> Iterator[Operation]:
    for path, item in path_items(data).items():
        for method in (each for each in item if each in METHODS):
            operation = item[method]
            listed = [
                followed(data, each) for each in item.get("parameters", []) + operation.get("parameters", [])
            ]
            parameters = {
                (each["name"], each["in"]): Parameter(
                    name=each["name"], place=each["in"], required=each.get("required") is True
                )
                for each in listed
            }
            yield Operation(
                id=operation["operationId"],
                method=method.upper(),
                path=path,
                summary=" ".join((operation.get("summary") or operation.get("description", "")).split()),
                parameters=tuple(parameters.values()),
                body_types=tuple(followed(data, operation.get("requestBody", {})).get("content", ())),
            )


def address(server: Tree) -> str:
    url: str = server["url"]
    for name, variable in server.get("variables", {}).items():
        url = url.replace(f"{{{name}}}", variable["default"])
    return url
