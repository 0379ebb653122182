"""What an app sends to an OpenAPI service whose call has `inputs`."""

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.console import ORDERS
from tests.harness import write_files
from tests.servers import serving
from tests.wired import APP, wired

STACK = """
projects: {default: {id: acme-support-dev, number: 481516234200}}
apps:
  support:
    location: us
    calls: {orders: {agents: root-agent, inputs: {X-Customer: customer, X-Session: $context.session_id}}}
remotes:
  orders: {kind: external, url: "https://orders.example.com", openapi: orders.yaml, auth: {kind: id_token}}
secrets: {key: {source: manual}}
"""


def test_the_stated_values_arrive_and_the_model_cannot_choose_them(tmp_path):
    async def echo(request):
        return JSONResponse({name: value for name, value in request.headers.items() if name.startswith("x-")})

    headers = "".join(f"{{name: X-{each}, in: header, schema: {{}}}}, " for each in ("Customer", "Session"))
    write_files(tmp_path, {"stacks/orders.yaml": ORDERS.replace("parameters: [", f"parameters: [{headers}")})
    with (
        serving(Starlette(routes=[Route("/orders/{id}", echo)])) as url,
        wired(tmp_path, text=STACK, served={"orders": url}) as google,
    ):
        said = 'orders_get_order {"id": "7", "X-Customer": "chosen"}'
        answer = google.say(APP, said, "call-1", customer="c-42", card="4111")
    assert answer.endswith('answered: {"x-customer": "c-42", "x-session": "call-1"}')
