"""Evaluations. With no model, a golden passes if the version has every tool that it expects to be called."""

from cxwire.sandbox.emulator.cloud import Json, now, relative
from cxwire.sandbox.emulator.collection import StandardMethods, page
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services import ces

for _plural, _id in (("evaluations", "evaluationId"), ("evaluationDatasets", "evaluationDatasetId")):
    StandardMethods(
        methods=f"{ces.APPS}.{_plural}",
        permissions=f"ces.{_plural}",
        id_parameter=_id,
        required=("displayName",),
        nested=True,
    ).serve(ces.api)


@ces.api.method(f"{ces.APPS}.runEvaluation", "ces.apps.runEvaluation")
def _run(call: Call) -> Json:
    cloud, asked = call.cloud, call.body
    dataset = (
        cloud.get(ces.resolve(cloud, asked["evaluationDataset"])) if "evaluationDataset" in asked else asked
    )
    version = cloud.get(ces.resolve(cloud, asked["appVersion"])) if "appVersion" in asked else {}
    contents = version.get("snapshot") or ces.snapshot(cloud, call.resource)
    tools = {ces.resolve(cloud, each["name"]) for each in contents.get("tools", ())}
    summaries = {}
    for name in dataset.get("evaluations", ()):
        turns = cloud.get(ces.resolve(cloud, name)).get("golden", {}).get("turns", ())
        calls = (step.get("expectation", {}).get("toolCall", {}) for turn in turns for step in turn["steps"])
        passes = all(ces.resolve(cloud, each["tool"]) in tools for each in calls if "tool" in each)
        summaries[name] = {"passedCount" if passes else "failedCount": 1}
    resource = f"{call.resource}/evaluationRuns/run-{cloud.serial()}"
    begun = ces.operation(call, "protobuf.Struct", {"evaluationRun": relative(resource)})
    kept = {
        key: asked[key]
        for key in ("displayName", "appVersion", "evaluationDataset", "config")
        if key in asked
    }
    cloud.add(resource, kept | {"state": "QUEUED", "createTime": now(), "operation": begun["name"]})
    cloud.hidden[resource] = summaries
    return begun


@ces.api.method(f"{ces.APPS}.evaluationRuns.get", "ces.evaluationRuns.get")
def _get(call: Call) -> Json:
    """Each look finds it one evaluation further. A count of zero is left out."""
    run, results = call.cloud.get(call.resource), call.cloud.hidden[call.resource]
    done = dict([*results.items()][: len(run.get("evaluationRunSummaries", ())) + 1])
    counts = {key: sum(key in each for each in done.values()) for key in ("passedCount", "failedCount")}
    counts |= {"totalCount": len(results), "completedCount": len(done)}
    run |= {"evaluationRunSummaries": done, "progress": {key: each for key, each in counts.items() if each}}
    run["state"] = "COMPLETED" if done == results else "RUNNING"
    return run


@ces.api.method(f"{ces.APPS}.evaluationRuns.list", "ces.evaluationRuns.list")
def _list(call: Call) -> Json:
    return page(call, "evaluationRuns", call.cloud.children(f"{call.resource}/evaluationRuns")[::-1])
