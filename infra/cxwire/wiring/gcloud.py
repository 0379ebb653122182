"""Every gcloud and curl command that cxwire prints. Each is one line to paste into a POSIX shell."""

import json
import shlex
from collections.abc import Iterable
from itertools import count
from typing import Literal

from cxwire.wiring.iam import Condition, CustomRole, Grant, Resource

Verb = Literal["add", "remove"]


_CURL = 'curl -sS --fail-with-body -H "Authorization: Bearer $(gcloud auth print-access-token)"'
_SIGNED_IN = (
    "$(gcloud config get account | "
    "sed -e '/gserviceaccount\\.com$/s/^/serviceAccount:/' -e '/^serviceAccount:/!s/^/user:/')"
)
# Each changes `body`, the resource as it was read, given `new`.
_ADD_MEMBER = 'body = {"policy": {**body, "version": 3, "bindings": body.get("bindings", []) + [new]}}'
_REMOVE_MEMBER = (
    'key = lambda b: (b["role"], b.get("condition", {}).get("expression")); '
    'left = [{**b, "members": [m for m in b["members"] if key(b) != key(new) or [m] != new["members"]]} '
    'for b in body.get("bindings", [])]; '
    'body = {"policy": {**body, "version": 3, "bindings": [b for b in left if b["members"]]}}'
)
_ADD_ORIGINS = (
    'kept = body.setdefault("endpointControlPolicy", {}).setdefault("allowedOrigins", []); '
    "kept += [origin for origin in new if origin not in kept]"
)


def gcloud_command(grant: Grant, verb: Verb = "add") -> str:
    """Makes or removes a grant."""
    resource = grant.resource
    if not resource.type.gcloud:
        command = _edit_policy(grant, verb)
    else:
        group, *named = _words(resource)
        flags = _binding(grant.role, grant.member, grant.condition)
        command = _gcloud(*group.split(), f"{verb}-iam-policy-binding", *named, *flags)
    if not grant.custom_role or verb == "remove":
        return command
    # A new role cannot be bound for a minute or two.
    patiently = f"(for wait in 5 10 20 40 60 0; do {command} && exit; sleep $wait; done; exit 1)"
    return f"{create_role(grant.custom_role)}; {patiently}"


def grant_on_project(project: str, role: str, member: str | None) -> str:
    """Grants a role on a project. With no `member`, to whoever is signed in to gcloud."""
    command = _gcloud("projects", "add-iam-policy-binding", project, f"--role={role}", "--condition=None")
    return f"{command} " + (shlex.quote(f"--member={member}") if member else f'"--member={_SIGNED_IN}"')


def create_role(role: CustomRole) -> str:
    """Creates a custom role, unless it exists."""
    named = (role.id, f"--project={role.project}")
    settings = (f"--title={role.title}", f"--permissions={','.join(role.permissions)}", "--stage=GA")
    exists = _gcloud("iam", "roles", "describe", *named, "--quiet")
    return f"{exists} >/dev/null 2>&1 || {_gcloud('iam', 'roles', 'create', *named, *settings, '--quiet')}"


def enable_apis(project: str, *services: str) -> str:
    return _gcloud("services", "enable", *services, f"--project={project}")


def undelete_project(project: str) -> str:
    return _gcloud("projects", "undelete", project)


def enable_account(account: Resource) -> str:
    return _gcloud("iam", "service-accounts", "enable", account.id, f"--project={account.project}")


def enable_secret_version(secret: Resource, version: str) -> str:
    where = (f"--secret={secret.id}", f"--project={secret.project}")
    return _gcloud("secrets", "versions", "enable", version, *where)


def add_audience(service: Resource, audience: str) -> str:
    return _update_service(service, f"--add-custom-audiences={_listed(audience)}")


def enable_default_url(service: Resource) -> str:
    return _update_service(service, "--default-url")


def open_ingress(service: Resource) -> str:
    return _update_service(service, "--ingress=all")


def enable_invoker_check(service: Resource) -> str:
    return _update_service(service, "--invoker-iam-check")


def delete(url: str) -> str:
    """Deletes the resource at a REST address."""
    return f"{_CURL} -X DELETE {shlex.quote(url)}"


def allow_origins(project: str, location: str, origins: Iterable[str]) -> str:
    """Adds to the origins that CES may reach, and keeps the others."""
    url = f"https://ces.googleapis.com/v1beta/projects/{project}/locations/{location}/securitySettings"
    write = ("PATCH", f"{url}?updateMask=endpointControlPolicy")
    return _read_change_write(("GET", url), _ADD_ORIGINS, sorted(set(origins)), write)


def _gcloud(*words: str) -> str:
    return shlex.join(["gcloud", *words])


def _words(resource: Resource) -> list[str]:
    """gcloud's group of commands for the resource, and then the arguments that name it."""
    group, named, *flags = map(resource.fill, resource.type.gcloud)
    return [group, resource.name if named.startswith("-") else named, *flags]  # else it would be a flag


def _update_service(service: Resource, flag: str) -> str:
    return _gcloud("run", "services", "update", *_words(service)[1:], flag)


def _binding(role: str, member: str, condition: Condition | None) -> list[str]:
    fields = ["None"]  # without it gcloud asks, once the policy has any condition
    if condition:
        fields = [f"title={condition.title}", f"expression={condition.expression}"]
        fields += [f"description={condition.description}"] if condition.description else []
    return [f"--member={member}", f"--role={role}", f"--condition={_listed(*fields)}"]


def _listed(*items: str) -> str:
    """A list as gcloud reads it, with another separator if an item holds a comma."""
    text = "".join(items)
    if "," not in text:
        return ",".join(items)
    separator = next(f"#{number}#" for number in count() if f"#{number}" not in text)
    return f"^{separator}^{separator.join(items)}"


def _edit_policy(grant: Grant, verb: Verb) -> str:
    url = grant.resource.url
    binding: dict[str, object] = {"role": grant.role, "members": [grant.member]}
    if grant.condition:
        binding["condition"] = grant.condition.body
    read = ("POST", f"{url}:getIamPolicy?options.requestedPolicyVersion=3")
    change = _ADD_MEMBER if verb == "add" else _REMOVE_MEMBER
    return _read_change_write(read, change, binding, ("POST", f"{url}:setIamPolicy"))


def _read_change_write(read: tuple[str, str], change: str, new: object, write: tuple[str, str]) -> str:
    """Writes only after a good read, and with that read's etag, so nobody else's change is lost."""
    program = (
        f"import json, sys; body, new = map(json.loads, sys.argv[1:]); {change}; print(json.dumps(body))"
    )
    no_body = " -d ''" if read[0] == "POST" else ""  # Google refuses a POST that states no length
    steps = (
        f'body=$({_CURL}{no_body} {shlex.quote(read[1])}) || {{ printf "%s\\n" "$body" >&2; exit 1; }}; '
        f'body=$(python3 -c {shlex.quote(program)} "$body" {shlex.quote(json.dumps(new))})',
        f'{_CURL} -H "Content-Type: application/json" -d "$body" -X {shlex.join(write)}',
    )
    return f"({' && '.join(steps)})"
