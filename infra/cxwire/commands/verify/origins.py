"""Whether CES's security settings let it reach a tool's addresses."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from cxwire.commands.verify.findings import Finding, run
from cxwire.commands.verify.inspection import Inspection
from cxwire.estate import Use, ask
from cxwire.wiring.gcloud import allow_origins


def origins_allowed(at: Inspection, app: str, use: Use, peers: Iterable[Use]) -> Finding | None:
    """The finding also covers `peers`, the tools under the same settings, so one command mends them all."""
    policy = (at.estate[ask.security_settings(app)] or {}).get("endpointControlPolicy", {})
    allowed = {each.lower().rstrip("/") for each in policy.get("allowedOrigins", ())}
    always = policy.get("enforcementScope") == "ALWAYS"

    def refused(each: Use) -> set[str]:
        # A perimeter lets Service Directory through.
        urls = (*(each.urls if always or not each.directory else ()), each.token_url)
        origins = (_spellings(url) for url in urls if url)
        return {spellings[0] for spellings in origins if spellings and allowed.isdisjoint(spellings)}

    if not (allowed or always) or not refused(use):
        return None
    missing = sorted(refused(use).union(*map(refused, peers)))
    proviso = "" if always else " They apply only inside VPC Service Controls, which cxwire cannot see."
    _, project, _, location, *_ = app.split("/")
    return Finding(
        status="broken" if always else "unknown",
        link="origin",
        subject=f"projects/{project}/locations/{location}/securitySettings",
        cause=f"The allowed origins lack {', '.join(missing)}.{proviso}",
        fix=run(allow_origins(project, location, missing)),
    )


def _spellings(url: str) -> tuple[str, ...]:
    """Its origin, and then the others that admit it. One without a port admits every port."""
    try:
        parts = urlsplit(url)
        host, port = f"https://{parts.hostname}", parts.port
    except ValueError:
        return ()
    if not parts.hostname or "<" in host:  # a placeholder, which another link reports
        return ()
    return f"{host}:{port}" if port else host, host, f"{host}:{port or 443}"
