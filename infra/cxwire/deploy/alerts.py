"""Alert policies, with the log metrics that they watch and the channels that they notify."""

from typing import Any

import pulumi
import pulumi_gcp as gcp

from cxwire.deploy.graph import Graph
from cxwire.deploy.state import LEDGER, name_of
from cxwire.estate.alerts import ID_LABEL
from cxwire.wiring.model import Api
from cxwire.wiring.owned import Alerting, AlertPolicy, EmailChannel, LogMetric

_WINDOW = "300s"
_ANOTHER_NOTICE_AFTER = "1800s"


def create_alerts(graph: Graph) -> None:
    names: dict[EmailChannel, pulumi.Output[str]] = {}
    for channel in graph.wiring.owned_of(EmailChannel):
        made = gcp.monitoring.NotificationChannel(
            name_of(channel),
            project=channel.project,
            type="email",
            display_name=channel.title,
            description=graph.mark_of(channel),
            labels={"email_address": channel.address},
            user_labels={ID_LABEL: channel.id},
            opts=_options(graph, channel),
        )
        graph.provide_owned(channel, made)
        names[channel] = made.name
    for metric in graph.wiring.owned_of(LogMetric):
        counter = gcp.logging.Metric(
            name_of(metric),
            project=metric.project,
            name=metric.id,
            description=f"The {metric.title}. {graph.mark_of(metric)}",
            filter=metric.filter,
            metric_descriptor={"metric_kind": "DELTA", "value_type": "INT64"},
            opts=_options(graph, metric),
        )
        graph.provide_owned(metric, counter)
    for policy in graph.wiring.owned_of(AlertPolicy):
        watcher = gcp.monitoring.AlertPolicy(
            name_of(policy),
            project=policy.project,
            display_name=policy.title,
            combiner="OR",
            severity="ERROR",
            documentation={
                "content": f"{policy.advice}\n{graph.mark_of(policy)}",
                "mime_type": "text/markdown",
            },
            notification_channels=[*(names[each] for each in policy.channels), *policy.other_channels],
            user_labels={ID_LABEL: policy.id},
            **(_on_a_rate(policy) if policy.metrics else _on_an_entry(policy)),
            opts=_options(graph, policy, *policy.metrics),
        )
        graph.provide_owned(policy, watcher)


def _options(graph: Graph, part: Alerting, *needed: LogMetric) -> pulumi.ResourceOptions:
    metrics = (metric.identity for metric in needed)
    return graph.options(part, LEDGER, Api(part.project, part.api), *metrics)


def _on_a_rate(policy: AlertPolicy) -> dict[str, Any]:
    failures, calls = (
        f'metric.type="logging.googleapis.com/user/{each.id}" AND resource.type="cloud_run_revision"'
        for each in policy.metrics
    )
    # Summed over revisions and services, since each version of an app may have a bridge of its own.
    summed = [
        {"alignment_period": _WINDOW, "per_series_aligner": "ALIGN_SUM", "cross_series_reducer": "REDUCE_SUM"}
    ]
    threshold = {
        "filter": failures,
        "aggregations": summed,
        "denominator_filter": calls,
        "denominator_aggregations": summed,
        "comparison": "COMPARISON_GT",
        "threshold_value": policy.rate,
        "duration": "0s",
    }
    title = f"More than {100 * policy.rate:g}% of the calls in five minutes failed"
    return {"conditions": [{"display_name": title, "condition_threshold": threshold}]}


def _on_an_entry(policy: AlertPolicy) -> dict[str, Any]:
    """No label is extracted, so that a notice holds nothing from a transcript."""
    return {
        "conditions": [{"display_name": "A call failed", "condition_matched_log": {"filter": policy.filter}}],
        "alert_strategy": {"notification_rate_limit": {"period": _ANOTHER_NOTICE_AFTER}},
    }
