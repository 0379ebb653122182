"""What the first release deployed stays as it is under today's code, and can still be removed."""

import base64
import copy
import shutil

import pytest

from tests.harness import project
from tests.upgrade.release import Release, removes, saved_cloud, secret_value

pytestmark = pytest.mark.engine

APP = "//ces.googleapis.com/projects/acme-support-dev/locations/us/apps/support"
MANUAL_SECRET = "//secretmanager.googleapis.com/projects/acme-support-dev/secrets/tickets-client"
KEPT = (MANUAL_SECRET, "//iam.googleapis.com/projects/acme-agents-dev/roles/cxwireEngineQuery")
STAMPS = ("etag", "updateTime")
ENGINE_FIELDS = ("agentCard", "effectiveIdentity")
"""A correction that CHANGELOG.md lists, and an output that the release's emulator did not give."""


def test_an_upgrade_changes_nothing_that_the_release_made_and_destroy_removes_it(tmp_path):
    release, root = Release("4317cdd", tmp_path / "release"), tmp_path / "upgraded"
    release.lay_out(root, {})
    seeded = saved_cloud(root)
    deploy = "pulumi up --yes --skip-preview --parallel=64 && cxwire secret set tickets-client -s dev"
    release.run(root, "sh", "-c", deploy, stdin="typed-by-hand")
    resources, grants, keys = saved_cloud(root)
    assert {f"{APP}/agents/root", f"{APP}/tools/crm"} <= resources.keys()
    assert base64.b64decode(keys[f"{MANUAL_SECRET}/versions/1"]) == b"typed-by-hand"
    shutil.copytree(root, tmp_path / "never-upgraded", symlinks=True)

    stack = root / "stacks/dev.yaml"  # the changelog's step that keeps third parties as they are
    stack.write_text(stack.read_text().replace("kind: external\n", "kind: external\n    via: direct\n"))

    with project(root, {}) as p:
        seeded = (seeded[0] | (newly := newly_seeded(p, resources)), *seeded[1:])
        resources |= newly
        lapsed = set()

        def watch(request, proceed):
            reply = proceed()
            lapsed.update(grants - p.grants())
            return reply

        p.interceptors.append(watch)
        p.run("pulumi up --yes --parallel=64")
        p.interceptors.clear()
        assert not lapsed
        assert p.grants() == grants
        assert [each.request.path for each in p.log if removes(each.request)] == []
        before, after = settings(resources), settings(p.cloud.resources)
        changed = {key for key in before | after if before.get(key) != after.get(key)}
        marks = {key for key in changed if key[1] in ("description", "annotations")}
        routing = f"{APP}/agents/root", "instruction"  # it loses the words of third parties' cards
        assert before[routing].count("- Answers.") > after[routing].count("- Answers.")
        assert changed == marks | {routing}, [
            (key, before.get(key), after.get(key)) for key in changed - marks
        ]
        assert all("cxwire/dev" in str(after[key]) and "/tools/" not in key[0] for key in marks)
        assert {name: secret_value(p, name) for name in keys} == keys
        p.run("pulumi preview --refresh --expect-no-changes --parallel=64")
        assert "crm answered" in p.run("cxwire call support 'Ask crm' -s dev --as contact-center").stdout
        assert "in its draft, which live serves" in p.run("pulumi destroy --yes -f", expect=255).output
        destroy(p, seeded, CXWIRE_WITHDRAW="all")

    with project(tmp_path / "never-upgraded", {}) as p:
        destroy(p, seeded)


def newly_seeded(p, resources):
    """What today's sandbox expects to exist, and the release's did not."""
    return {name: copy.deepcopy(body) for name, body in p.cloud.resources.items() if name not in resources}


def destroy(p, seeded, **env):
    """Only what the manual says is kept may remain, and all that was there first must."""
    resources, grants, _ = seeded
    p.run("pulumi destroy --yes --skip-preview --parallel=64", env=env)
    left = {
        name
        for name, body in p.cloud.resources.items()
        if not (name.startswith(KEPT) or is_bookkeeping(name) or body.get("deleted"))
    }
    assert left == {name for name in resources if not is_bookkeeping(name)}
    assert not [name for name in left if p.cloud.resources[name].get("tools")]
    assert {grant for grant in p.grants() if grant[1] != "roles/ces.serviceAgent"} == grants


def is_bookkeeping(name):
    """APIs are never disabled, and more of them may be enabled."""
    return name.startswith("//serviceusage.") or "/operations/" in name


def settings(resources):
    """One entry for each field. `createTime` is among them, so a replacement shows."""
    found = {}
    for name, body in copy.deepcopy(resources).items():
        for field in ENGINE_FIELDS if name.startswith("//aiplatform.") else ():
            body.get("spec", {}).pop(field, None)
        if not is_bookkeeping(name):
            found |= {(name, key): value for key, value in body.items() if key not in STAMPS}
    return found
