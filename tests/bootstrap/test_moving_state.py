"""The exported command that moves a stack to CI's bucket and key, with a folder and a Vault look-alike."""

import json

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from cxwire.bootstrap.environments import move_command
from tests.harness import project
from tests.review.stacks import stack_text
from tests.servers import serving

PROGRAM = "import pulumi\npulumi.export('key', pulumi.Config().require_secret('key'))\n"


async def transit(request):
    body = await request.json()
    if request.path_params["verb"] == "encrypt":
        return JSONResponse({"data": {"ciphertext": body["plaintext"][::-1]}})
    return JSONResponse({"data": {"plaintext": body["ciphertext"][::-1]}})


@pytest.mark.engine
def test_a_moved_stack_keeps_the_secrets_of_its_config_and_its_state(tmp_path):
    files = {"stacks/dev.yaml": stack_text(), "infra/__main__.py": PROGRAM}
    (tmp_path / "bucket").mkdir()
    backend = (tmp_path / "bucket").as_uri()
    vault = Starlette(routes=[Route("/v1/transit/{verb}/ci", transit, methods=["PUT"])])
    with project(tmp_path / "project", files) as box, serving(vault) as url:
        box.run(["sh", "-c", "pulumi stack rm dev --yes && pulumi stack init dev"])  # with a passphrase
        box.run("pulumi config set key --secret s3cret")
        box.up()
        keys = {"VAULT_SERVER_URL": url, "VAULT_SERVER_TOKEN": "token"}
        box.run(["sh", "-c", move_command("dev", backend, "hashivault://ci")], env=keys)
        in_ci = keys | {"PULUMI_BACKEND_URL": backend, "PULUMI_CONFIG_PASSPHRASE": "unknown"}
        for command in ("config get key", "stack output key --show-secrets"):
            assert box.run(f"pulumi {command} --stack dev", env=in_ci).stdout == "s3cret\n"

        # The manual gives this as the way to a data key that no preview has seen.
        def data_key():
            return json.loads(box.run("pulumi stack export", env=in_ci).stdout)["deployment"][
                "secrets_providers"
            ]

        before = data_key()
        box.run("pulumi stack change-secrets-provider -s dev hashivault://ci", env=in_ci)
        assert data_key()["state"]["encryptedkey"] != before["state"]["encryptedkey"]
