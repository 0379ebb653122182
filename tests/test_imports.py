"""What a process leaves unloaded, where the benchmark's targets rest on that."""

import subprocess
import sys

import pytest

NETWORK = {"requests", "google.auth"}


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("cxwire.audit.report, cxwire.estate.snapshot, cxwire.bootstrap.configured", NETWORK | {"pulumi"}),
        ("cxwire.cli.check, cxwire.layout, cxwire.policy.offline", NETWORK | {"pydantic", "pulumi"}),
        ("cxwire.deploy.state_providers", NETWORK | {"pydantic", "pulumi_gcp"}),
        ("cxwire.sandbox.adapter.servicer", NETWORK | {"pydantic"}),
    ],
)
def test_a_short_process_loads_no_library_that_it_does_not_use(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not unwanted & set(loaded.split())
