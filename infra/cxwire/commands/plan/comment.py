"""The one comment on a pull request, posted once and then updated in place."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import requests

from cxwire.commands.plan.markdown import COMMENT_LIMIT
from cxwire.errors import CxwireError, InputError

MARKER = "<!-- cxwire plan -->"
# Anyone can write the marker, so the author counts too.
_AUTHOR = "github-actions[bot]"
_PAGE = 100
_VARIABLES = {
    "GITHUB_API_URL": r"https://[!-~]+|http://127\.0\.0\.1:\d+",
    "GITHUB_SERVER_URL": r"https://[\w.:-]+",
    "GITHUB_REPOSITORY": r"[\w-]+/[\w.-]+",
    "GITHUB_RUN_ID": r"\d+",
    "GITHUB_TOKEN": r"[!-~]+",
}
_PREVIEWS = {
    "success": "`pulumi preview` and the policy passed for each environment that has a preview.",
    "failure": "**`pulumi preview` failed** for at least one environment.",
    "cancelled": "`pulumi preview` was cancelled.",
    "skipped": "`pulumi preview` did not run.",
}


def publish(
    markdown: str,
    pull_request: int,
    preview: str,
    environment: Mapping[str, str],
    commit: str = "",
    notes: Sequence[str] = (),
) -> str:
    """Post or update the comment, and return its address. An unusable text still ends an earlier one."""
    for name, pattern in _VARIABLES.items():
        if not re.fullmatch(pattern, environment.get(name, ""), re.ASCII):
            fix = "Run this in GitHub Actions, with `GITHUB_TOKEN: ${{ github.token }}` in the step's env."
            raise InputError(f"{name} is missing or malformed.", fix)
    if not re.fullmatch(r"[\da-f]{7,64}|", commit):
        raise InputError("The commit is not a hash.", "Pass the hash of the pull request's newest commit.")
    run = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(environment)
    footer = " ".join(
        [f"{commit and f'For commit {commit}. '}{_PREVIEWS[preview]}", *notes, f"[Logs]({run})"]
    )
    issues = "{GITHUB_API_URL}/repos/{GITHUB_REPOSITORY}/issues".format_map(environment)
    token, thread = environment["GITHUB_TOKEN"], f"{issues}/{pull_request}/comments"
    own = _find_own(thread, token)
    method, url = ("PATCH", f"{issues}/comments/{own}") if own else ("POST", thread)
    body = f"{MARKER}\n{markdown.strip()}\n\n{footer}"
    if markdown.strip() and len(body) <= COMMENT_LIMIT:
        return str(_call(method, url, token, json={"body": body})["html_url"])
    if own:
        _call(method, url, token, json={"body": f"{MARKER}\n**The newest commit has no plan.**\n\n{footer}"})
    cause = f"passes GitHub's limit of {COMMENT_LIMIT:,} characters" if markdown.strip() else "is empty"
    raise InputError(f"The comment {cause}.", "Pipe in `cxwire plan --format markdown`.")


def _find_own(thread: str, token: str) -> int | None:
    for page in itertools.count(1):
        comments = _call("GET", thread, token, params={"per_page": _PAGE, "page": page})
        for comment in comments:
            if (comment["user"] or {}).get("login") == _AUTHOR and comment["body"].startswith(MARKER):
                return int(comment["id"])
        if len(comments) < _PAGE:
            break
    return None


def _call(method: str, url: str, token: str, **content: Any) -> Any:
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    try:
        reply = requests.request(method, url, headers=headers, timeout=30, allow_redirects=False, **content)
        if reply.status_code in (200, 201):
            return reply.json()
    except requests.RequestException as error:
        raise CxwireError(f"GitHub gave no usable answer: {error}", "Run the job again.") from None
    denied = reply.status_code in (401, 403, 404)
    fix = (
        "The job needs `pull-requests: write`, which a fork does not get." if denied else "Run the job again."
    )
    raise CxwireError(f"GitHub answered {reply.status_code} to {method} {url}.", fix)
