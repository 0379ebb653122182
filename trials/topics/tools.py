"""Trials of what an A2A tool sends, as the stand-in third party sees it."""

import json
import uuid

from trials.run import CES, CODE_WORD, Run, trial
from trials.table import Outcome, verdict

ID_TOKEN: dict[str, object] = {"serviceAgentIdTokenAuthConfig": {}}
_ASK = "Use partner to find out the code word."


@trial
def delegation(run: Run) -> Outcome:
    _, answer = run.seen(lambda: run.say(_ASK)["text"])
    return verdict(CODE_WORD in answer.lower(), f"The app said: {answer}")


@trial
def execute_tool(run: Run) -> Outcome:
    _, answer = run.seen(lambda: run.execute("partner").get("response"))
    return verdict(CODE_WORD in answer, answer)


@trial
def tool_result(run: Run) -> Outcome:
    with run.extra_tool(apiAuthentication=ID_TOKEN, path="/failing") as tool:
        _, result = run.seen(lambda: run.execute(tool).get("response", {}))
    status = json.loads(result).get("task", {}).get("status", {})
    has_data = {"data": {"word": CODE_WORD}} in status.get("message", {}).get("parts", ())
    return verdict(status.get("state") == "TASK_STATE_FAILED" and has_data, result)


@trial
def timeout_ignored(run: Run) -> Outcome:
    with run.extra_tool(apiAuthentication=ID_TOKEN, path="/slow", timeout="1s") as tool:
        _, result = run.seen(lambda: run.execute(tool).get("response"))
    return verdict(CODE_WORD in result, f"With a timeout of 1 s, and an answer after 3 s: {result}")


@trial
def history(run: Run) -> Outcome:
    context = run.say("My name is Kim.")["context_id"]
    sent = run.seen(lambda: run.say(_ASK, context))[0][-1]
    return verdict(sent["turns"] > 1, f"The context had {sent['context']}, with {sent['turns']} turns.")


@trial
def remote_context(run: Run) -> Outcome:
    (*_, first), reply = run.seen(lambda: run.say(_ASK))
    second = run.seen(lambda: run.say(f"{_ASK} Ask it again.", json.loads(reply)["context_id"]))[0][-1]
    chosen = "contextId" in first["fields"]
    evidence = f"The first call had a context id: {chosen}. The next had the remote's: {second['continues']}."
    return verdict(second["continues"] and not chosen, evidence)


@trial
def variables(run: Run) -> Outcome:
    sent, back = run.seen(lambda: run.execute("partner", ours_in="sent").get("variables", {}))
    holds = sent[-1]["variables"] == ["theirs_in"] and json.loads(back).get("ours_out") == "returned"
    return verdict(holds, f"The remote got {sent[-1]['variables']}. The app then had {back}.")


@trial
def predefined_variables(run: Run) -> Outcome:
    with run.extra_tool(apiAuthentication=ID_TOKEN, inputVariableMapping={"today": "current_date"}) as tool:
        sent = run.sighting(tool)["variables"]
    return verdict(sent == ["today"], f"The remote got {sent}.")


@trial
def no_authentication(run: Run) -> Outcome:
    with run.extra_tool() as tool:
        sent = run.sighting(tool)["credential"]
    return verdict(sent == "opaque token", f"The credential: {sent}.")


@trial
def id_token_audience(run: Run) -> Outcome:
    with run.extra_tool(apiAuthentication=ID_TOKEN, path="/below") as tool:
        sent = run.sighting(tool)
    audience = sent.get("audience", "")
    return verdict(audience.rstrip("/") == run.site.witness, f"{sent['credential']}, for {audience}")


@trial
def client_secret(run: Run) -> Outcome:
    oauth = {
        "oauthGrantType": "CLIENT_CREDENTIAL",
        "clientId": "trial",
        "clientSecretVersion": f"projects/{run.site.project}/secrets/{run.site.tag}-key/versions/1",
        "tokenEndpoint": f"{run.site.witness}/token",
    }
    run.open_witness()
    with run.extra_tool(apiAuthentication={"oauthConfig": oauth}) as tool:
        asked = run.seen(lambda: run.execute(tool))[0][0]
    evidence = f"{asked['path']} got the fields {asked['fields']}; in the header: {asked['credential']}."
    return verdict("client_secret" in asked["fields"], evidence)


@trial
def latest_version(run: Run) -> Outcome:
    run.sighting("partner")
    if len(run.keys) == 1:
        run.set_key()
    number = run.key_number(run.sighting("partner"))
    return verdict(number == 2, f"After a second version was added, the tool sent version {number}.")


@trial
def pass_through(run: Run) -> Outcome:
    name, app = f"extra_{uuid.uuid4().hex[:8]}", f"{CES}/{run.site.app('front')}"
    card = run.tool_body(name)["remoteAgentTool"]["agentCard"]
    config = {"agentCard": card, "apiAuthentication": {"serviceAgentIdTokenAuthConfig": {}}}
    body = {
        "displayName": name,
        "description": "Knows the code word.",
        "remoteA2aAgent": {"a2aConfig": config},
    }
    root = f"{CES}/{run.session.get(app)['rootAgent']}"
    with run.made("front", "agents", body, agentId=name) as agent:
        run.session.request("PATCH", root, {"childAgents": [agent["name"]]}, updateMask="childAgents")
        try:
            sent, answer = run.seen(lambda: run.say(f"Transfer me to {name}, and ask for the code word."))
        finally:
            run.session.request("PATCH", root, {}, updateMask="childAgents")
    return verdict(CODE_WORD in answer, f"The remote got {len(sent)} requests. {answer}")
