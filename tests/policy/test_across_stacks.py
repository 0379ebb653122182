from cxwire.testing import findings
from tests.policy.projects import AGENT, CARD, STACK, WEATHER, make

PROD = f"""\
production: true
projects:
  default: {{id: acme-support-prod, number: 222222222222}}
apps:
  support: {{location: us}}
remotes:
  weather: {{kind: cloud_run, region: us-central1, service: weather, card: {CARD}}}
"""


def errors(root, stack=None):
    return {(each.stack, each.rule, each.subject) for each in findings(stack, root) if each.fails}


def test_two_stacks_cannot_own_one_grant_secret_account_or_tool(tmp_path):
    first = (
        STACK + "secrets:\n  shared: {source: manual}\n  lent: {source: manual}\ncallers:\n  front-desk:\n"
    )
    second = first.replace(", number: 111111111111", "").replace(
        "lent: {source: manual", "lent: {source: existing"
    )
    make(tmp_path, one=first, two=second)
    in_dev = "projects/acme-support-dev"
    desk = "front-desk@acme-support-dev.iam.gserviceaccount.com"
    lines = {
        f"roles/run.invoker for {AGENT} on {WEATHER}": 7,
        f"//ces.googleapis.com/{in_dev}/locations/us/apps/support/tools/weather": 7,
        f"//secretmanager.googleapis.com/{in_dev}/secrets/shared": 11,
        f"//iam.googleapis.com/{in_dev}/serviceAccounts/{desk}": 14,
    }
    found = findings("two", tmp_path)
    assert all(each.fails and each.rule == "two-owners" for each in found)
    for stack in ("one", "two"):
        assert {each.subject: each.location.line for each in found if each.stack == stack} == lines


def test_two_stacks_may_share_a_project_its_service_agent_and_a_manual_grant(tmp_path):
    peer = "production: true\n" + STACK
    second = peer.replace("  support:", "  sales:").replace(
        "service: weather", "service: weather, grant: manual"
    )
    assert findings(None, make(tmp_path, one=peer, two=second)) == []


def test_another_stack_cannot_grant_or_ask_for_access_to_production(tmp_path):
    dev = STACK.replace("apps:", "  live: {id: acme-support-prod}\napps:")
    dev = dev.replace("      weather:\n", "      weather:\n      granted:\n      asked:\n")
    for name, how in (("granted", "managed"), ("asked", "manual")):
        dev += f"  {name}: {{kind: cloud_run, project: live, region: us-central1, service: {name}, "
        dev += f"grant: {how}, card: {CARD}}}\n"
    make(tmp_path, dev=dev, prod=PROD)
    services = "//run.googleapis.com/projects/acme-support-prod/locations/us-central1/services"
    expected = {
        ("dev", "reaches-production", f"roles/run.invoker for {AGENT} on {services}/{name}")
        for name in ("granted", "asked")
    }
    assert errors(tmp_path, "dev") == errors(tmp_path, "prod") == expected
    make(tmp_path, dev=dev, prod=PROD.replace("production: true", "production: false"))
    assert errors(tmp_path) == set()


def test_production_cannot_let_in_another_stacks_identity(tmp_path):
    members = {
        "created": "serviceAccount:dev-tester@acme-support-dev.iam.gserviceaccount.com",
        "housed": "serviceAccount:made-by-hand@acme-support-dev.iam.gserviceaccount.com",
        "agent": AGENT,
        "outsider": "serviceAccount:partner@acme-partner.iam.gserviceaccount.com",
        "people": "group:qa@example.com",
    }
    callers = "".join(f"  {name}: {{member: '{who}', calls: [weather]}}\n" for name, who in members.items())
    dev = STACK + "callers:\n  dev-tester:\n  people: {member: 'group:qa@example.com', calls: [weather]}\n"
    found = errors(make(tmp_path, dev=dev, prod=f"{PROD}callers:\n{callers}"))
    assert {(stack, rule, subject.split()[2]) for stack, rule, subject in found} == {
        ("prod", "reaches-production", members[name]) for name in ("created", "housed", "agent")
    }


def test_a_stack_that_does_not_load_is_said_not_to_have_been_compared(tmp_path):
    [finding] = findings("dev", make(tmp_path, dev=STACK, prod=PROD + "aps: {}\n"))
    assert (finding.rule, finding.severity, finding.subject) == ("unseen", "unknown", "the stack prod")
