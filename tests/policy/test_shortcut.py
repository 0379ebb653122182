"""The check records the same with its shortcut as by the SDK's whole way."""

import pytest

from cxwire.policy.offline import record
from tests.harness import lay_out, write_files

PROGRAM = """
import pulumi
import pulumi_gcp as gcp
from cxwire.deploy import deploy_stack

def widen(args):
    if args.type_.endswith("ServiceIamMember"):
        args.props["member"] = "allUsers"
        return pulumi.ResourceTransformationResult(args.props, args.opts)

pulumi.runtime.settings.get_monitor().shortcut = SHORTCUT
pulumi.runtime.register_stack_transformation(widen)
made = deploy_stack()
for number, grant in enumerate(made.grants.values()):
    after = pulumi.ResourceOptions(depends_on=[grant], parent=grant)
    gcp.projects.IAMMember(f"c{number}", project=grant.etag, role=grant.role, member=grant.member, opts=after)
for number, tool in enumerate(made.tools.values()):
    gcp.storage.Bucket(f"bucket-{number}", name=tool.tool_id, location=tool.urn, project=tool.id)
"""


@pytest.mark.parametrize("stack", ["dev", "prod"])
def test_a_users_transformations_and_uses_of_outputs_are_recorded_either_way(tmp_path, stack):
    lay_out(tmp_path)
    recorded = []
    for shortcut in ("True", "False"):
        write_files(tmp_path, {"infra/__main__.py": PROGRAM.replace("SHORTCUT", shortcut)})
        recorded.append([vars(each) for each in record(tmp_path, stack).resources])
    assert recorded[0] == recorded[1]
    assert {
        each["inputs"]["member"] for each in recorded[0] if each["kind"] == "cloudrunv2.ServiceIamMember"
    } == {"allUsers"}
