"""Writes docs/stack-reference.md from the models: .venv/bin/python scripts/reference.py"""

from pathlib import Path

from cxwire.stack.schema import stack_schema

PAGE = Path(__file__).parents[1] / "docs/stack-reference.md"
HEADINGS = {
    "Stack": "Top level",
    "ProjectEntry": "projects.KEY",
    "AppEntry": "apps.KEY",
    "CallEntry": "apps.KEY.calls.REMOTE",
    "ToolSettings": "apps.KEY.calls.REMOTE.tool",
    "NewApp": "apps.KEY.create",
    "CloudRun": "remotes.KEY, of kind cloud_run",
    "CloudRunHosting": "deploy, on Cloud Run",
    "AgentEngine": "remotes.KEY, of kind agent_engine",
    "EngineHosting": "deploy, on Agent Engine",
    "CesApp": "remotes.KEY, of kind ces_app",
    "GeminiEnterprise": "remotes.KEY, of kind gemini_enterprise",
    "External": "remotes.KEY, of kind external",
    "ApiKeyAuth": "auth, of kind api_key",
    "OAuth": "auth, of kind oauth",
    "BearerAuth": "auth, of kind bearer",
    "ServiceAccount": "auth, of kind service_account",
    "IdTokenAuth": "auth, of kind id_token",
    "NoAuth": "auth, of kind none",
    "BridgeHosting": "remotes.KEY.bridge",
    "Registration": "register",
    "SecretEntry": "secrets.KEY",
    "Caller": "callers.KEY",
    "WaiverEntry": "waivers",
}


def reference() -> str:
    schema = stack_schema()
    models = {"Stack": schema, **schema["$defs"]}
    lines = [
        "# Stack file reference",
        "",
        "Every key, generated from the models by `scripts/reference.py`.",
        "[The stack file](stack-file.md) explains `extends`, `enabled`, shorthand and limits.",
    ]
    for name in sorted(models, key=[*HEADINGS, *models].index):
        model = models[name]
        rows = [
            f"| `{key}` | {_default(key, field, model)} | {field['description']} |"
            for key, field in model["properties"].items()
            if key != "enabled" and "const" not in field
        ]
        lines += ["", f"## {HEADINGS.get(name, name)}", "", " ".join(model["description"].split())]
        lines += ["", "| Key | Default | Meaning |", "|---|---|---|", *rows] if rows else []
    return "\n".join(lines) + "\n"


def _default(key: str, field: dict[str, object], model: dict[str, list[str]]) -> str:
    if key in model["x-required"]:
        return "required"
    value = field.get("default", "")
    return "" if value == "" else f"`{str(value).lower() if isinstance(value, bool) else value}`"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
