"""GitHub's API, as a job of GitHub Actions sees it."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

import requests

from cxwire.errors import CxwireError, InputError

_AUTHOR = "github-actions[bot]"
_PAGE = 100
_VARIABLES = {
    "GITHUB_API_URL": r"https://[!-~]+|http://127\.0\.0\.1:\d+",
    "GITHUB_SERVER_URL": r"https://[\w.:-]+",
    "GITHUB_REPOSITORY": r"[\w-]+/[\w.-]+",
    "GITHUB_RUN_ID": r"\d+",
    "GITHUB_TOKEN": r"[!-~]+",
}


class Repository:
    """The job's own repository. `denied` is the fix for a refusal, and `run_url` the job's page."""

    def __init__(self, environment: Mapping[str, str], *, denied: str) -> None:
        for name, pattern in _VARIABLES.items():
            if not re.fullmatch(pattern, environment.get(name, ""), re.ASCII):
                fix = (
                    "Run this in GitHub Actions, with `GITHUB_TOKEN: ${{ github.token }}` in the step's env."
                )
                raise InputError(f"{name} is missing or malformed.", fix)
        self._token, self._denied = environment["GITHUB_TOKEN"], denied
        self._url = "{GITHUB_API_URL}/repos/{GITHUB_REPOSITORY}".format_map(environment)
        self.run_url = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(
            environment
        )

    def call(self, method: str, path: str = "", body: object = None, **params: str | int) -> Any:
        url = self._url + path
        headers = {"Authorization": f"Bearer {self._token}", "Accept": "application/vnd.github+json"}
        try:
            reply = requests.request(
                method, url, params=params, json=body, headers=headers, timeout=30, allow_redirects=False
            )
            if reply.status_code in (200, 201):
                return reply.json()
        except requests.RequestException as error:
            raise CxwireError(f"GitHub gave no usable answer: {error}", "Run the job again.") from None
        fix = self._denied if reply.status_code in (401, 403, 404, 410) else "Run the job again."
        raise CxwireError(f"GitHub answered {reply.status_code} to {method} {url}.", fix)

    def own(self, path: str, marker: str, **params: str) -> Any:
        """The comment or issue that a job began with `marker`, or None. Anyone can write the marker."""
        for page in itertools.count(1):
            listed = self.call("GET", path, per_page=_PAGE, page=page, **params)
            for each in listed:
                if (each["user"] or {}).get("login") == _AUTHOR and (each["body"] or "").startswith(marker):
                    return each
            if len(listed) < _PAGE:
                break
        return None

    def own_issue(self, marker: str) -> Any:
        return self.own("/issues", marker, state="all", creator=_AUTHOR)
