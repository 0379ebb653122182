"""Large live projects, for the commands that read them."""

import subprocess

from cxwire.sandbox.box import Sandbox
from cxwire.sandbox.emulator.policies import grant
from cxwire.wiring import Wiring, load_wiring
from tests.console import APP, HOME, ID_TOKEN, Console, a2a, openapi, project_of
from tests.harness import Google


def build_app(box: Sandbox, tools: int) -> str:
    """An app whose tools, a tenth of them OpenAPI toolsets, each call a service of their own."""
    console = Console(Google(box.emulator))
    for number in range(tools):
        url = console.service(f"service-{number}")[1][0]
        console.tool(
            (a2a if number % 10 else openapi)(f"tool_{number}", url, ID_TOKEN), attached=number < 100
        )
    return APP


def as_deployed(box: Sandbox) -> Wiring:
    """Puts the stack's grants and tools into the cloud, with no engine."""
    wiring, cloud = load_wiring("dev", box.root), box.emulator.cloud
    cloud.enable(HOME, "ces.googleapis.com")
    for each in wiring.grants:
        grant(cloud, each.resource.full_name, each.role, each.member)
    for tool in wiring.tools:
        cloud.add(f"//ces.googleapis.com/{tool.name}", tool.body)
        for agent in tool.agents:
            cloud.get(f"//ces.googleapis.com/{tool.app}/agents/{agent}").setdefault("tools", []).append(
                tool.name
            )
    return wiring


def take_snapshot(box: Sandbox, members: int) -> None:
    """Of the stack as deployed, with strangers: one in three on a project, and the others on a service."""
    wiring, cloud = as_deployed(box), box.emulator.cloud
    for number in range(members):
        on = wiring.connections[number % len(wiring.connections)].grants[0]
        place = (on.resource.full_name, on.role) if number % 3 else (project_of(HOME), "roles/ces.client")
        grant(cloud, *place, f"user:person-{number}@example.com")
    with (box.root / "snapshot.json").open("w") as file:
        command = ["cxwire", "snapshot", "-s", "dev"]
        subprocess.run(
            command, cwd=box.root, env=box.environment(), stdout=file, stderr=subprocess.DEVNULL, check=True
        )
