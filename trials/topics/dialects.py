"""Trials of the forms of A2A that an app speaks, alone and through the bridge."""

from cxwire.cloud.session import Json
from trials.run import CODE_WORD, Run, trial
from trials.table import Outcome, verdict
from trials.topics.tools import ID_TOKEN


def _described(sent: Json) -> str:
    method = f" {sent['method']}" if sent["method"] else ""
    return f"POST {sent['path']}{method}, A2A-Version {sent['version'] or 'unset'}, with {sent['fields']}."


@trial
def sends_1_0(run: Run) -> Outcome:
    sent = run.sighting("partner")
    usual = (sent["path"], sent["version"]) == ("/partner/message:send", "1.0")
    return verdict(usual and "parts" in sent["fields"], _described(sent))


@trial
def no_json_rpc(run: Run) -> Outcome:
    sent = run.sighting("direct_rpc")
    return verdict(not sent["method"], _described(sent))


@trial
def no_0_3(run: Run) -> Outcome:
    sent = run.sighting("direct_old")
    return verdict("content" not in sent["fields"], _described(sent))


@trial
def tenant(run: Run) -> Outcome:
    with run.extra_tool(tenant="north", apiAuthentication=ID_TOKEN) as tool:
        sent = run.sighting(tool)
    return verdict(sent["path"] == "/north/message:send", _described(sent))


@trial
def bridge(run: Run) -> Outcome:
    (*_, sent), answer = run.seen(lambda: run.execute("bridged").get("response"))
    signed_in = run.key_number(sent) and sent["credential"] == "none"
    holds = CODE_WORD in answer and sent["method"] == "SendMessage" and signed_in
    return verdict(holds, f"{_described(sent)} With the key and no token: {bool(signed_in)}. {answer}")


@trial
def app_stream(run: Run) -> Outcome:
    done = run.cxwire("call", "second", "Hello", "--stream")
    return verdict(done.ok, done.output)


@trial
def app_card(run: Run) -> Outcome:
    done = run.cxwire("call", "second", "--card")
    return verdict(done.ok, done.output[:200])
