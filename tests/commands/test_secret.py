import base64
import json
import subprocess
import sys

import google_crc32c
import pytest
from click.testing import CliRunner

from cxwire.commands.main import main
from tests.harness import emulated
from tests.stacks import load

SECRETS = "https://secretmanager.googleapis.com/v1/projects/acme-support-dev/secrets"
BODY = "secrets: {key: {source: manual}, later: {source: manual}, config: {source: pulumi}}"


@pytest.fixture
def google(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with emulated(load(tmp_path, BODY)) as google:
        google.cloud.enable("acme-support-dev", "secretmanager.googleapis.com")
        google.call("POST", SECRETS, {"replication": {"automatic": {}}}, secretId="key")
        yield google


def secret_set(typed, *arguments):
    result = CliRunner().invoke(
        main, ["secret", "set", *arguments, "-s", "dev"], typed, catch_exceptions=False
    )
    assert "Zq81" not in result.output
    return result


@pytest.mark.parametrize("typed", [b"Zq81", b"Zq81\n", b"Zq81\r\n", b"\xef\xbb\xbfZq81\r\n\r\n"])
def test_the_value_is_stored_without_its_line_end_and_with_its_checksum(google, typed):
    assert secret_set(typed, "key").stdout == "Added projects/acme-support-dev/secrets/key/versions/1\n"
    sent = json.loads(google.log[-1].request.data)["payload"]
    assert (base64.b64decode(sent["data"]), int(sent["dataCrc32c"])) == (
        b"Zq81",
        google_crc32c.value(b"Zq81"),
    )


@pytest.mark.parametrize(
    ("typed", "arguments", "code", "said"),
    [
        (b"\n", ["key"], 2, "is empty"),
        (b"Zq81\nZq81", ["key"], 2, "line break"),
        (b"Zq81\x1b", ["key"], 2, "control character"),
        (b"Zq81 \n", ["key"], 2, "ends with a space"),
        ("Zq81".encode("utf-16"), ["key"], 2, "not UTF-8"),
        (b"Zq81" * 20_000, ["key"], 2, "64 KiB"),
        (b"", ["key", "Zq81"], 2, "cannot be an argument"),
        (b"", ["Zq81"], 2, "no secret of that name"),
        (b"Zq81", ["config"], 2, "pulumi config set --secret cxwire:config"),
        (b"Zq81", ["later"], 1, "Run `pulumi up -s dev`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause_and_stores_nothing(google, typed, arguments, code, said):
    result = secret_set(typed, *arguments)
    assert (result.exit_code, said in result.stderr) == (code, True)
    assert google.call("GET", f"{SECRETS}/key/versions").get("versions", []) == []


def test_a_closed_standard_input_is_refused(google):
    command = ["sh", "-c", '"$0" -m cxwire secret set key -s dev <&-', sys.executable]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.splitlines()[0]) == (
        2,
        "Standard input is closed, so there is no value.",
    )
