"""A chain is the checks of a call's links, in order. Following it stops at the first broken one."""

from collections.abc import Callable, Iterator
from functools import partial

from cxwire.estate.access import Access
from cxwire.estate.model import UnreadableError
from cxwire.output import Finding

Chain = Iterator[Callable[[], Finding | None]]

fault = partial(Finding, severity="broken")
"""A finding whose `rule` is the link at fault. It names no connection, so all that meet it share it."""

# The link that a refused read leaves unchecked, by the collection that was read.
_LINKS = {
    "cloudresourcemanager projects": "project",
    "serviceusage services": "api",
    "iam roles": "custom-role",
    "iam serviceAccounts": "account",
    "secretmanager versions": "secret",
    "agentregistry services": "registration",
    **dict.fromkeys(
        ("logging metrics", "monitoring alertPolicies", "monitoring notificationChannels"), "alert"
    ),
    "ces apps": "app",
    "ces agents": "attachment",
    "ces tools": "tool",
    "ces toolsets": "tool",
    "ces deployments": "deployment",
    "ces versions": "deployment",
    "ces securitySettings": "origin",
}
_LINKS_BY_VERB = {"getIamPolicy": "grant", "testIamPermissions": "permission"}


def follow(access: Access, chain: Chain) -> list[Finding]:
    """The findings up to the first broken link. Those behind it would only repeat it."""
    findings = []
    try:
        for check in chain:
            try:
                finding = check()
            except UnreadableError as error:
                finding = unknown(access, error)
            if finding:
                findings.append(finding)
                if finding.severity == "broken":
                    break
    except UnreadableError as error:  # it hides which links come next
        findings.append(unknown(access, error))
    return findings


def unknown(access: Access, error: UnreadableError) -> Finding:
    """The finding for a refused read. That is expected in another team's project, and mostly tolerated."""
    query = error.query
    link = _LINKS_BY_VERB.get(query.verb) or _LINKS.get(query.topic, "target")
    return Finding(
        severity="unknown",
        rule=link,
        subject=query.project,
        cause=error.cause,
        fix=error.fix,
        tolerated=query.project not in access.own_projects and link not in ("project", "permission"),
    )
