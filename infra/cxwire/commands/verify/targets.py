"""The links at the far end: what is called exists, and lets the call in."""

from functools import partial

from cxwire.cloud.lookup import several_engines
from cxwire.cloud.registry import registered_agent
from cxwire.commands.verify.findings import Finding, Link, run
from cxwire.commands.verify.foundations import member_links, project_links, secret_links
from cxwire.commands.verify.inspection import Chain, Inspection
from cxwire.estate import ask
from cxwire.estate.needs import host_of
from cxwire.estate.scope import engines_named
from cxwire.text import nearest
from cxwire.wiring import EngineId, Resource, Target, gcloud
from cxwire.wiring.names import CES_API
from cxwire.wiring.targets import ExpectedApp, ExpectedEngine, ExpectedListing, ExpectedService


def target_links(at: Inspection, target: Target, *, from_app: bool = False) -> Chain:
    if target.project:
        yield from project_links(at, target.project, *target.apis)
    match target.expected:
        case ExpectedService(service=service, account=account) as expected:
            fix = "Deploy it, or correct `service`, `region` and `project` in the stack."
            redeploy = at.redeploy if account else None
            yield from project_links(at, service.project, service.type.host)
            yield partial(
                service_admits, at, service, expected.audience, fix, from_app=from_app, mend=redeploy
            )
            if not (expected.audience or target.pending):
                yield partial(_served_at, at, service, host_of(target.url))
            yield from member_links(at, account or "")
        case ExpectedEngine(engine=engine, hosted=hosted):
            fix = (
                "Correct `engine`, `region` and `project` in the stack. "
                "An engine that is made again gets a new id."
            )
            yield from project_links(at, engine.project, engine.type.host)
            yield partial(_hosted_engine, at, hosted) if hosted else partial(engine_exists, at, engine, fix)
        case ExpectedApp(app=app, release=release):
            yield from app_links(at, app)
            if release:
                key = release.split("/")[-2].removesuffix("s")
                fix = f"Create it, or correct `{key}` in the stack: it takes an id, not a display name."
                own = f" `{at.release(target.name)}` creates it." * (target.name in at.wiring.studio)
                yield partial(exists_in_studio, at, release, fix + own)
        case ExpectedListing() as listing:
            yield partial(_registered_once, at, listing)
    for need in target.auth.needs:
        yield from credential_links(at, need.resource)


def credential_links(at: Inspection, resource: Resource) -> Chain:
    """For a secret or a service account."""
    if resource.kind == "secret":
        return secret_links(at, resource)
    return member_links(at, f"serviceAccount:{resource.id}")


def app_links(at: Inspection, app: str) -> Chain:
    created = any(each.created for each in at.wiring.studio.values() if each.name == app)
    fix = at.redeploy if created else "Correct its id, `location` and `project` in the stack."
    yield from project_links(at, app.split("/")[1], CES_API)
    yield partial(exists_in_studio, at, app, fix)


def exists_in_studio(at: Inspection, name: str, fix: str) -> Finding | None:
    """For an app, a deployment or a version."""
    if at.estate[ask.in_studio(name)]:
        return None
    noun = name.split("/")[-2].removesuffix("s")
    return Finding(
        link="app" if noun == "app" else "deployment",
        subject=name,
        cause=f"The {noun} does not exist.",
        fix=fix,
    )


def engine_exists(at: Inspection, engine: Resource, fix: str) -> Finding | None:
    if at.estate[ask.engine(engine)]:
        return None
    return Finding(link="target", subject=engine.name, cause="The engine does not exist.", fix=fix)


def _hosted_engine(at: Inspection, engine: EngineId) -> Finding | None:
    finding = partial(
        Finding, link="target", subject=f"{engine.display_name} in {engine.project}/{engine.region}"
    )
    if not (found := engines_named(at.estate, engine)):
        return finding(cause="No engine has this name.", fix=at.redeploy)
    error = several_engines(engine, (each["name"] for each in found))
    return finding(status="unknown", cause=error.cause, fix=error.fix) if found[1:] else None


def service_admits(
    at: Inspection,
    service: Resource,
    audience: str | None,
    if_gone: str,
    *,
    from_app: bool,
    mend: str | None = None,
) -> Finding | None:
    """`mend` is the fix for every fault of a service that the stack hosts."""

    def broken(link: Link, cause: str, fix: str) -> Finding:
        return Finding(link=link, subject=service.name, cause=cause, fix=mend or fix)

    found = at.estate[ask.service(service)]
    if found is None:
        return broken("target", "The service does not exist.", if_gone)
    ingress = found.get("ingress", "").removeprefix("INGRESS_TRAFFIC_")
    if ingress in ("", "UNSPECIFIED"):
        fix = "Deploy a revision that starts; the service's logs say why the last one did not."
        return Finding(link="target", subject=service.name, cause="It has no active revision.", fix=fix)
    if audience and audience not in {each.rstrip("/") for each in found.get("customAudiences", ())}:
        cause = f"It does not accept tokens for {audience}, so calls get 401."
        return broken("audience", cause, run(gcloud.add_audience(service, audience)))
    if not audience and found.get("defaultUriDisabled"):
        return broken("ingress", "Its run.app URL is disabled.", run(gcloud.enable_default_url(service)))
    # A custom domain is taken to lead through a load balancer.
    if ingress == "ALL" or (audience and ingress == "INTERNAL_LOAD_BALANCER"):
        return None
    fix = run(gcloud.open_ingress(service))
    if ingress == "NONE" or from_app:
        return broken("ingress", f"Its ingress is {ingress}, so calls from outside get 404.", fix)
    cause = f"Its ingress is {ingress}, and the stack does not say which network its callers are in."
    fix = f"Nothing, if they are inside. Otherwise: {fix}"
    return Finding(
        status="unknown", link="ingress", subject=service.name, cause=cause, fix=fix, tolerated=True
    )


def _served_at(at: Inspection, service: Resource, host: str) -> Finding | None:
    found = at.estate[ask.service(service)] or {}
    if host in map(host_of, found.get("urls", ())):
        return None
    fix = f"Write `url: {found.get('uri')}` for the remote, and deploy."
    return Finding(link="target", subject=service.name, cause=f"It is not served at https://{host}.", fix=fix)


def _registered_once(at: Inspection, listing: ExpectedListing) -> Finding | None:
    listed = at.estate[ask.registered_agents(listing.project, listing.location)]
    agents, wanted = [registered_agent(dict(each)) for each in listed], listing.name
    broken = partial(Finding, link="target", subject=f"{wanted} in {listing.project}/{listing.location}")
    match [agent for agent in agents if wanted in (agent.display_name, agent.id, agent.name)]:
        case []:
            near = nearest(wanted, [agent.display_name for agent in agents])
            fix = f"Did you mean `{near}`?" if near else "`cxwire discover` lists the agents."
            return broken(cause="The registry has no such agent.", fix=f"Correct `display_name`. {fix}")
        case [agent] if agent.url:
            return None
        case [agent]:
            fix = "Choose an agent that `cxwire discover` shows with a URL."
            return broken(cause=f"It cannot be called: {agent.obstacle}.", fix=fix)
        case several:
            ids = ", ".join(agent.id for agent in several)
            fix = "Rename all but one, or write its id as `display_name`."
            return broken(cause=f"{len(several)} agents have this name: {ids}.", fix=fix)
