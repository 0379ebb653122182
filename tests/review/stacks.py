"""A small stack, and edited copies of it."""

import copy
import subprocess

import yaml

from cxwire.commands.plan.difference import compare
from cxwire.stack import load_stack_file
from tests.harness import PULUMI_YAML, write_files

CARD = {
    "description": "Helps.",
    "version": "1",
    "skills": [{"id": "a", "description": "Helps.", "tags": ["a"]}],
}
WEATHER = {"kind": "cloud_run", "project": "agents", "region": "us-east1", "service": "weather", "card": CARD}
CRM = {
    "kind": "external",
    "url": "https://crm.example.com/a2a",
    "auth": {"kind": "api_key", "header": "x-key", "secret": "crm-key"},
    "card": CARD,
}
_BASE = {
    "projects": {"default": {"id": "acme-support"}, "agents": {"id": "acme-agents"}},
    "apps": {"support": {"location": "us", "calls": {"weather": {}, "crm": {}}}},
    "remotes": {"weather": WEATHER, "crm": CRM},
    "secrets": {"crm-key": {"source": "pulumi"}},
    "callers": {
        "front-desk": {"calls": ["support"]},
        "qa": {"member": "group:qa@example.com", "calls": ["support"]},
    },
}


def stack_text(edits=None):
    """`edits` maps a path such as `remotes/crm/url` to its new value; None removes the key."""
    data = copy.deepcopy(_BASE)
    for path, value in (edits or {}).items():
        *parents, last = path.split("/")
        holder = data
        for key in parents:
            holder[key] = copy.copy(holder[key])  # entries share one card
            holder = holder[key]
        if value is None:
            del holder[last]
        else:
            holder[last] = copy.deepcopy(value)
    return yaml.dump(data, Dumper=yaml.CSafeDumper)


def loaded(folder, edits=None, name="dev"):
    write_files(folder, {f"{name}.yaml": stack_text(edits)})
    return load_stack_file(folder / f"{name}.yaml")


def compared(folder, before, after):
    return compare("dev", loaded(folder / "old", before), loaded(folder / "new", after))


def git(folder, *arguments):
    settings = ("-c", "user.name=cxwire", "-c", "user.email=cxwire@example.com", "-c", "commit.gpgsign=false")
    return subprocess.check_output(["git", *settings, *arguments], cwd=folder, text=True)


def committed(repository, files, project="."):
    write_files(repository, {f"{project}/Pulumi.yaml": PULUMI_YAML} | files)
    git(repository, "init", "--quiet")
    git(repository, "add", ".")
    git(repository, "commit", "--quiet", "--message=Stacks")
