"""An exported app's files as REST bodies, with `$env_var` filled in from its environment.json."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from cxwire.cards.openapi.read import as_yaml
from cxwire.commands.adopt.archive import APP_FILES, Files, open_bundle
from cxwire.commands.adopt.found import FoundApp, FoundTool, attachments
from cxwire.commands.adopt.keys import slug
from cxwire.document import parse_yaml
from cxwire.errors import FileError, InputError, Location, Problem
from cxwire.estate.bodies import AgentBody, ToolBody
from cxwire.text import keys_in
from cxwire.wiring.names import is_possible_ces_id
from cxwire.wiring.targets import Json

_FROM_ENVIRONMENT = "$env_var"
# Their keys are the user's own, and keep their spelling.
_MAPS = ("inputVariableMapping", "outputVariableMapping", "customHeaders", "tools", "toolsets")
_PLACE = re.compile(r"projects/([a-z][a-z\d-]{5,29}|[1-9]\d{5,18})/(?:secrets|locations/(?:(us|eu)\b)?)")


def read_bundle(path: Path) -> FoundApp:
    bundle = _Bundle(*open_bundle(path))
    app = bundle.parsed(next(name for name in APP_FILES if name in bundle.files))
    environment = bundle.parsed("environment.json") if "environment.json" in bundle.files else {}
    agents = [bundle.checked(name, AgentBody, bundle.parsed(name)) for name in bundle.resources("agents")]
    attached: dict[str, dict[str, tuple[str, ...]]] = {}
    for agent in agents:
        for name, operations in attachments(agent):
            own = agent.get("name", "").rpartition("/")[2]
            agent_id = own if _is_id(own) else slug(agent.get("displayName", own), "agent")
            attached.setdefault(name.rpartition("/")[2], {})[agent_id] = operations
    tools = [
        bundle.tool(name, environment, attached)
        for part in ("tools", "toolsets")
        for name in bundle.resources(part)
    ]
    # An export does not say where its app is. What it keeps beside the app is the best sign.
    own_things = [environment, app, *(each.body for each in tools)]
    places = _PLACE.findall(re.sub(r'"https://[^"]*"', "", json.dumps(own_things)))
    app_id = str(app.get("name", "")).rpartition("/")[2]
    return FoundApp(
        project=min((project for project, _ in places), key=str.isdigit, default=None),
        location=next((location for _, location in places if location), None),
        id=app_id if _is_id(app_id) else None,
        display_name=str(app.get("displayName") or bundle.place.name),
        tools=tools,
        agents=agents,
    )


@dataclass(frozen=True)
class _Bundle:
    place: Path
    files: Files

    def resources(self, part: str) -> list[str]:
        return sorted(
            name for name in self.files if re.fullmatch(rf"{part}/([^/]+)(/\1)?\.(json|ya?ml)", name)
        )

    def parsed(self, name: str) -> Json:
        path, content, problems = self.place / name, self.files[name](), list[Problem]()
        found = parse_yaml(
            as_yaml(content, path) if name.endswith(".json") else content, path, problems
        ).plain()
        if not isinstance(found, dict):
            problems.append(Problem(Location(path), "The file does not hold a map.", "Export the app again."))
        if problems:
            raise FileError(problems)
        return dict(_as_rest(found))

    def checked(self, name: str, shape: Any, body: Json) -> Json:
        try:
            TypeAdapter(shape).validate_python(body)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = f"`{'.'.join(map(str, fault['loc']))}` is not as CES exports it: {fault['msg']}."
            raise InputError(
                cause, "Correct it, or export the app again.", Location(self.place / name)
            ) from None
        return body

    def tool(
        self, name: str, environment: Json, attached: dict[str, dict[str, tuple[str, ...]]]
    ) -> FoundTool:
        body, part, folder = self.parsed(name), name.partition("/")[0], Path(name).stem
        names = [str(each) for each in (body.get("displayName"), folder, body.get("name")) if each]
        settings = next(filter(None, (_within(environment, part, each) for each in names)), None)
        missing: list[str] = []
        body = self.checked(name, ToolBody, _filled(body, settings, missing, "") | {"displayName": names[0]})
        fault = f"environment.json has no value for its {missing[0]}" if missing else ""
        if (api := body.get("openApiToolset")) is not None:
            beside = (each for each in self.files if each.startswith(f"{part}/{folder}/open_api_toolset/"))
            stated = api.get("openApiSchema", "")
            file = (
                stated
                if stated in self.files
                else None
                if "\n" in stated or "{" in stated
                else next(beside, None)
            )
            api["openApiSchema"] = self.files[file]().decode("utf-8-sig", "replace") if file else stated
            if isinstance(url := _within(settings, "openApiToolset", "url"), str):
                api["openApiSchema"] = api["openApiSchema"].replace(_FROM_ENVIRONMENT, json.dumps(url)[1:-1])
            elif _FROM_ENVIRONMENT in api["openApiSchema"]:
                fault = "environment.json has no value for its openApiToolset.url"
        own = body.get("name", "").rpartition("/")[2]
        agents = {
            agent: limit
            for each in names
            for agent, limit in attached.get(each.rpartition("/")[2], {}).items()
        }
        return FoundTool(id=own if _is_id(own) else "", body=body, agents=agents, fault=fault)


def _is_id(name: str) -> bool:
    return is_possible_ces_id(name) and not keys_in(name)


def _as_rest(value: Any, key: str = "") -> Any:
    """With REST's spelling of keys, no blanks, and truth values where YAML gave text."""
    if isinstance(value, dict):
        spelt = {
            name if key in _MAPS or "_" not in name else to_camel(name): each for name, each in value.items()
        }
        present: Json = {
            name: {} if each is None and name.endswith("Config") else each for name, each in spelt.items()
        }
        return {
            name: _as_rest(each, "" if key in _MAPS else name)
            for name, each in present.items()
            if each is not None
        }
    if isinstance(value, list):
        return [_as_rest(each) for each in value]
    return str(value).lower() == "true" if key == "statefulAgent" else value


def _within(value: Any, *keys: str | int) -> Any:
    for key in keys:
        held = dict(enumerate(value)) if isinstance(value, list) else value
        value = held.get(key) if isinstance(held, dict) else None
    return value


def _filled(value: Any, settings: Any, missing: list[str], path: str) -> Any:
    if isinstance(value, dict):
        return {
            key: _filled(each, _within(settings, key), missing, f"{path}.{key}")
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [_filled(each, _within(settings, index), missing, path) for index, each in enumerate(value)]
    if value != _FROM_ENVIRONMENT:
        return value
    missing += [] if isinstance(settings, str) else [path[1:]]
    return settings if isinstance(settings, str) else value
