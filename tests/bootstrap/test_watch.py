"""`cxwire ci watch`, with a look-alike of GitHub's issues API."""

import re
from types import SimpleNamespace

import cmarkgfm
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from cxwire.bootstrap import watch
from tests.harness import PULUMI_YAML, write_files
from tests.review.stacks import stack_text
from tests.servers import serving
from tests.wired import cxwire

STRANGER = "user:stranger@example.com can call support"


@pytest.fixture
def github(tmp_path, monkeypatch):
    state = SimpleNamespace(issues=[], repository={"private": True})

    async def answer(request):
        if not request.url.path.endswith("/agents") and request.method == "GET":
            wanted = request.query_params.get("state", "open")
            return JSONResponse([each for each in state.issues if wanted in ("all", each["state"])])
        if request.method == "GET":
            return JSONResponse(state.repository)
        if request.method == "POST":
            number, author = len(state.issues) + 1, {"login": "github-actions[bot]"}
            state.issues.append({"number": number, "state": "open", "user": author, "html_url": f"#{number}"})
        issue = state.issues[request.path_params.get("number", 0) - 1]
        issue.update(await request.json())
        return JSONResponse(issue)

    routes = [
        Route("/repos/acme/agents", answer),
        Route("/repos/acme/agents/issues", answer, methods=["GET", "POST"]),
        Route("/repos/acme/agents/issues/{number:int}", answer, methods=["PATCH"]),
    ]
    files = {f"stacks/{name}.yaml": stack_text() for name in ("dev", "prod")}
    write_files(tmp_path, files | {"Pulumi.yaml": PULUMI_YAML})
    monkeypatch.chdir(tmp_path)
    with serving(Starlette(routes=routes)) as url:
        environment = {
            "GITHUB_API_URL": url,
            "GITHUB_SERVER_URL": "https://github.example.com",
            "GITHUB_REPOSITORY": "acme/agents",
            "GITHUB_RUN_ID": "99",
            "GITHUB_TOKEN": "job-token",
            "no_proxy": "127.0.0.1",
        }

        def run(failing):
            """`failing` gives the output of each check that fails, by command and stack."""

            def check(*which):
                return watch.Check(" ".join(which), which not in failing, failing.get(which, "Fine."))

            monkeypatch.setattr(watch, "run_check", check)
            return cxwire("ci", "watch", env=environment, expect=1 if failing else 0).output

        state.run = run
        yield state


def test_one_issue_is_opened_kept_up_to_date_closed_and_reopened(github):
    github.run({})
    assert github.issues == []
    assert STRANGER not in github.run({("audit", "prod"): STRANGER})
    (issue,) = github.issues
    assert STRANGER in issue["body"] and "Fine." not in issue["body"]
    github.run({("verify --remotes", "dev"): "A grant is missing."})
    assert "A grant is missing." in issue["body"] and STRANGER not in issue["body"]
    github.run({})
    assert issue["state"] == "closed" and "missing" not in issue["body"]
    github.run({("audit", "dev"): STRANGER})
    assert (len(github.issues), issue["state"]) == (1, "open")


def test_a_persons_copy_of_the_issue_is_left_alone(github):
    github.run({("audit", "prod"): STRANGER})
    github.issues[0]["user"] = {"login": "someone"}
    github.run({})
    assert github.issues[0]["state"] == "open"


@pytest.mark.parametrize("repository", [{"private": False}, {}])
def test_only_a_repository_known_to_be_private_gets_details(github, repository):
    github.repository = repository
    log = github.run({("audit", "prod"): STRANGER})
    assert not re.search("stranger|prod", log + str(github.issues))


def test_the_clouds_text_stays_text_and_every_check_fits(github):
    hostile = "```\n@everyone <img src=x> [a](https://example.com)\n" * 5_000
    github.run({("verify --remotes", "dev"): hostile, ("audit", "prod"): STRANGER})
    body = github.issues[0]["body"]
    outside = re.sub(r"(?s)<pre>.*?</pre>", "", cmarkgfm.github_flavored_markdown_to_html(body))
    assert len(body) <= 65_536 and STRANGER in body and "everyone" not in outside


def test_what_a_check_prints_is_captured_and_its_failure_seen(github, tmp_path, capfd):
    write_files(tmp_path, {"stacks/dev.yaml": "aps: {}"})
    check = watch.run_check("verify --remotes", "dev")
    assert not check.passed and "stacks/dev.yaml:1" in check.output
    assert capfd.readouterr() == ("", "")
