"""The real engine: keys are replaced while a caller talks to a pinned deployment."""

import pytest

from tests.harness import project
from tests.lifecycle.test_no_dropped_call import LINE, calls_throughout
from tests.stacks import APP, stack_text
from tests.vendor import Vendor, store, stored

pytestmark = pytest.mark.engine
OLD_KEY, TYPO, NEW_KEY = "old-vendors-key", "old-vendors-kye", "new-vendors-key"


def calling(host):
    """An OAuth client, because a bridge keeps its token for longer than this test can take."""
    text = stack_text(f"""
        apps:
          support: {{location: us, deployment: phone-line, calls: {{tickets: {{agents: root-agent}}}}}}
        remotes:
          tickets:
            kind: external
            url: https://{host}
            auth: {{kind: oauth, client_id: acme, secret: key, token_url: "https://{host}/token"}}
            card: CARD
        secrets: {{key: {{source: manual}}}}
    """)
    return {"stacks/dev.yaml": text}


def test_a_mistyped_key_never_passes_and_a_new_vendors_key_never_reaches_the_old_one(tmp_path):
    with project(tmp_path, calling("old.example.com")) as p:
        old_vendor = Vendor(p, "old.example.com", OLD_KEY)
        new_vendor = Vendor(p, "new.example.com", NEW_KEY)
        p.up()
        p.run("cxwire secret set key -s dev", stdin=OLD_KEY)
        p.pin(APP, "phone-line", "autumn")
        assert "[Stand-in for" in p.say(LINE, "Ask tickets")

        with calls_throughout(p):
            assert "refused the key" in p.run("cxwire secret set key -s dev", stdin=TYPO, expect=1).stderr
            assert stored(p) == (1, OLD_KEY.encode())

            store(p, TYPO)
            assert "cxwire secret undo key" in p.run("cxwire verify -s dev --probe", expect=1).stdout
            p.run("cxwire secret undo key -s dev")

            p.write(calling("new.example.com"))
            assert "Held:" in p.up().output
            said = p.run("cxwire secret set key -s dev", stdin=NEW_KEY, expect=1).stderr
            assert "version autumn" in said and "https://old.example.com" in said

        p.restart_bridges()  # a new instance reads what is stored now
        assert "[Stand-in for" in p.say(LINE, "Ask tickets")
        assert stored(p) == (3, OLD_KEY.encode())
        assert NEW_KEY not in old_vendor.received + new_vendor.received
