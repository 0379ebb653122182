"""Rules that need the stack file as well as the resources, and waivers."""

from textwrap import dedent

import pytest

from cxwire.testing import findings
from tests.harness import write_files
from tests.policy.projects import AGENT, CARD, OPEN_DOOR, STACK, WEATHER, make, with_additions

pytestmark = pytest.mark.slow

INVOKER = f"roles/run.invoker for {AGENT} on {WEATHER}"


def brief(found):
    return {(each.rule, each.severity, each.location.file.name, each.location.line) for each in found}


def line_of(text, part):
    return next(number for number, line in enumerate(text.splitlines(), 1) if part in line)


def test_a_connection_needs_its_grant_unless_that_is_manual(tmp_path):
    stack = STACK.replace("      weather:\n", "      weather:\n      theirs:\n")
    stack += (
        f"  theirs: {{kind: cloud_run, region: us-central1, service: theirs, grant: manual, card: {CARD}}}\n"
    )
    make(tmp_path, dev=stack)
    (tmp_path / "infra" / "__main__.py").write_text(
        "import pulumi_gcp as gcp\n"
        "gcp.projects.IAMMember('own', project='111111111111', role='roles/ces.serviceAgent',\n"
        f"    member='{AGENT}')"
    )
    [finding] = findings("dev", tmp_path)
    assert (finding.rule, finding.subject, finding.location.line) == ("missing-grant", INVOKER, 7)
    assert finding.fails


def test_a_grant_that_is_made_twice_is_found_however_it_is_spelt(tmp_path):
    again = f"""
    for name, condition in (("again", None), ("conditional", {{"title": "t", "expression": "true"}})):
        gcp.cloudrun.IamMember(name, service="projects/111111111111/locations/us-central1/services/weather",
                               role="roles/run.invoker", member="{AGENT}", condition=condition)
    """
    found = findings("dev", make(tmp_path, again))
    line = line_of(with_additions(again), "IamMember")
    assert {(each.rule, each.subject, each.location.line) for each in found} == {
        ("repeated-grant", INVOKER, line),
        ("stray-grant", f"{INVOKER} if true", line),
    }


def test_advice_is_given_on_the_stack_files_line_and_never_fails(tmp_path):
    external = f"kind: external, url: 'https://a.example.com', card: {CARD}"
    stack = f"""\
projects:
  default: {{id: acme-support-dev}}
apps:
  support:
    location: us
    calls:
      wide:
      narrow:
      in_query:
      in_header:
  bundled:
    location: us
    tools: files
    calls: [in_query]
remotes:
  wide: {{kind: agent_engine, region: us-central1, engine: 1, card: {CARD}}}
  narrow: {{kind: agent_engine, region: us-central1, engine: 2, access: narrow, card: {CARD}}}
  in_query: {{{external}, auth: {{kind: api_key, secret: k, query: k}}}}
  in_header: {{{external}, auth: {{kind: api_key, secret: k, header: k}}}}
secrets:
  k: {{source: pulumi}}
callers:
  wide-caller: {{calls: [support], access: documented}}
  narrow-caller: {{calls: [support], access: narrow}}
"""
    found = findings("dev", make(tmp_path, dev=stack))
    assert brief(found) == {
        ("wide-role", "advice", "dev.yaml", 7),
        ("key-in-query", "advice", "dev.yaml", 18),
        ("wide-role", "advice", "dev.yaml", 23),
    }
    assert not any(each.fails for each in found)


def test_a_hosted_service_may_use_vertex_and_needs_leave_for_any_other_role(tmp_path):
    stack = f"""{STACK}\
  hosted:
    kind: cloud_run
    region: us-central1
    service: hosted
    card: {CARD}
    deploy:
      image: example.com/hosted:1
      roles: [roles/aiplatform.user, roles/logging.logWriter, roles/ces.client, roles/storage.admin]
allowed_roles: [roles/logging.logWriter]
"""
    found = findings("dev", make(tmp_path, dev=stack))
    assert brief(found) == {("role-not-allowed", "error", "dev.yaml", line_of(stack, "  roles: ["))}
    assert {each.subject.split()[0] for each in found} == {"roles/ces.client", "roles/storage.admin"}


def test_a_number_that_the_stack_does_not_state_is_neither_passed_nor_failed(tmp_path):
    additions = OPEN_DOOR.replace('"allUsers"', repr(AGENT))
    additions += (
        'gcp.projects.IAMMember("n", project="111111111111", role="roles/ces.client", member="user:a@b.c")'
    )
    found = findings("dev", make(tmp_path, additions, dev=STACK.replace(", number: 111111111111", "")))
    assert {(each.rule, each.severity) for each in found} == {
        ("stray-grant", "unknown"),
        ("unlisted-project", "unknown"),
        ("unexplained-grant", "error"),
    }


def test_a_waiver_accepts_one_rule_for_one_subject_and_is_reported_if_it_matches_nothing(tmp_path):
    public = f"roles/run.invoker for allUsers on {WEATHER}"
    stack = f"""{STACK}\
waivers:
  - {{rule: public-member, subject: "{public}", reason: A public demo.}}
  - {{rule: basic-role, subject: "{public}-2", reason: The wrong rule.}}
  - {{rule: public-membr, subject: "{public}-2", reason: Misspelt.}}
"""
    additions = OPEN_DOOR + OPEN_DOOR.replace("open-door", "other").replace("weather", "weather-2")
    found = findings("dev", make(tmp_path, additions, dev=stack))
    assert [(each.rule, each.subject, each.waived, each.fails) for each in found] == [
        ("public-member", public, "A public demo.", False),
        ("public-member", f"{public}-2", None, True),
        ("unused-waiver", f"{public}-2", None, False),
        ("unused-waiver", f"{public}-2", None, False),
    ]
    assert [each.location.line for each in found[2:]] == [12, 13]
    assert "Did you mean `public-member`?" in found[3].cause
    assert found[0].location.line == line_of(with_additions(additions), "ServiceIamMember")


def test_a_waiver_for_one_service_does_not_cover_another_whose_name_is_unknown_or_secret(tmp_path):
    waiver = f"{{rule: public-member, subject: 'roles/run.invoker for allUsers on {WEATHER}', reason: Demo.}}"
    names = ("gcp.storage.Bucket('b', location='US').url", "pulumi.Output.secret('payroll')")
    doors = (
        OPEN_DOOR.replace("open-door", f"d{n}").replace('"weather"', name) for n, name in enumerate(names)
    )
    found = findings("dev", make(tmp_path, "".join(doors), dev=f"{STACK}waivers: [{waiver}]\n"))
    public = [(each.severity, each.waived) for each in found if each.rule == "public-member"]
    assert public == [("unknown", None), ("error", None)]


def test_a_waiver_with_a_placeholder_accepts_no_more_than_the_value_that_is_not_known(tmp_path):
    project = "//cloudresourcemanager.googleapis.com/projects/acme-support-dev"
    additions = """
    later = gcp.storage.Bucket("b", location="US").url
    for name, role, member in (("a", "roles/owner", "user:a@example.com"), ("b", "roles/editor", later)):
        gcp.projects.IAMMember(name, project="acme-support-dev", role=role, member=member)
    """
    broad = [
        "<unknown>",
        "<unknown> for <unknown> on <unknown>",
        f"roles/<unknown> for user:a@example.com on {project}",
        "roles/owner for user:<unknown> on //<unknown>",
    ]
    subjects = [*broad, *(f"roles/{role} for <unknown> on {project}" for role in ("owner", "editor"))]
    waivers = "".join(f"  - {{rule: basic-role, subject: '{each}', reason: Why.}}\n" for each in subjects)
    found = findings("dev", make(tmp_path, additions, dev=f"{STACK}waivers:\n{waivers}"))
    assert {(each.rule, each.subject) for each in found if each.fails} == {
        ("basic-role", f"roles/owner for user:a@example.com on {project}"),
        *(("broad-waiver", each) for each in broad),
    }
    assert [each.subject for each in found if each.waived] == subjects[-1:]


def test_what_an_offline_run_cannot_follow_is_said(tmp_path):
    additions = """
    email = gcp.storage.get_project_service_account_output().email_address
    gcp.projects.IAMMember("n", project="acme-support-dev", role="roles/logging.logWriter",
                           member=email.apply(lambda address: "serviceAccount:" + address))
    gcp.storage.Bucket("changed", location="US", opts=pulumi.ResourceOptions(transforms=[lambda args: None]))
    gcp.storage.Bucket("plain", location="US")
    url = gcp.storage.Bucket("later", location="US").url
    url.apply(lambda name: gcp.projects.IAMMember("hidden", project=name, role="roles/owner", member="a"))
    import helper
    """
    make(tmp_path, additions, dev=STACK + "allowed_roles: [roles/logging.logWriter]")
    asks = "import pulumi\npulumi.runtime.is_dry_run()"
    write_files(tmp_path, {"infra/helper.py": asks, "infra/never_imported.py": asks})
    found = findings("dev", tmp_path)
    line = line_of(with_additions(additions), "hidden")
    assert {each.severity for each in found} == {"unknown"}
    assert "public-member" in {each.rule for each in found}
    assert {each.subject for each in found if each.rule == "unseen"} == {
        "storage.getProjectServiceAccount",
        "storage.Bucket changed",
        f".apply() at infra/__main__.py:{line}",
        "is_dry_run() at infra/helper.py:2",
    }


def test_what_a_transformation_does_to_cxwires_own_resources_is_judged(tmp_path):
    program = """
    import pulumi
    import pulumi_gcp as gcp
    from cxwire.deploy import deploy_stack

    later = gcp.storage.Bucket("later", location="US").url

    def change(args):
        for key, new in (("role", "roles/owner"), ("body", later)):
            if key in args.props:
                args.props[key] = new
        return pulumi.ResourceTransformationResult(args.props, args.opts)

    pulumi.runtime.register_stack_transformation(change)
    deploy_stack()
    """
    hosted = "weather: {kind: agent_engine, region: us-central1, deploy: {source: agent, entrypoint: 'a:b'}, "
    make(
        tmp_path,
        dev=STACK.replace("weather: {kind: cloud_run, region: us-central1, service: weather, ", hosted),
    )
    write_files(tmp_path / "stacks/agent", {"a.py": "b = 1", "requirements.txt": "google-cloud-aiplatform"})
    write_files(tmp_path, {"infra/__main__.py": dedent(program)})
    found = {(each.rule, each.severity) for each in findings("dev", tmp_path)}
    assert {("basic-role", "error"), ("stray-tool", "unknown")} <= found


def test_an_async_program_and_another_stacks_output_are_followed(tmp_path):
    additions = """
    async def main():
        member = pulumi.StackReference("acme/other/dev").require_output("member")
        gcp.projects.IAMMember("late", project="acme-support-dev", role="roles/owner", member=member)
    pulumi.run(main)
    """
    found = {(each.rule, each.severity) for each in findings("dev", make(tmp_path, additions))}
    assert {("basic-role", "error"), ("public-member", "unknown")} <= found
