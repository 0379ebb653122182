"""Requests, against the table of styles in the OpenAPI specification."""

import json
from email import message_from_bytes, policy
from pathlib import Path

import pytest
from starlette.responses import PlainTextResponse

from cxwire.cards.openapi import read_openapi
from cxwire.cards.openapi.request import request_for
from cxwire.errors import InputError
from tests.harness import write_files
from tests.servers import serving
from tests.stacks import stack_text
from tests.wired import cxwire, wired

LIST, MAP = ["rye", "oat,1"], {"R": 100, "G": 200}


def document(**operation):
    path = "/a/{c}" if any(each["in"] == "path" for each in operation.get("parameters", ())) else "/a"
    return json.dumps({"openapi": "3.0.3", "paths": {path: {"post": {"operationId": "run", **operation}}}})


def request(arguments, **operation):
    return request_for(
        read_openapi(document(**operation).encode(), Path("a.json")).operations["run"], arguments
    )


@pytest.mark.parametrize(
    ("place", "stated", "value", "sent"),
    [
        ("query", {}, LIST, "c=rye&c=oat%2C1"),
        ("query", {}, MAP, "R=100&G=200"),
        ("query", {}, True, "c=true"),
        ("query", {"explode": False}, LIST, "c=rye,oat%2C1"),
        ("query", {"explode": False}, MAP, "c=R,100,G,200"),
        ("query", {"style": "spaceDelimited"}, LIST, "c=rye%20oat%2C1"),
        ("query", {"style": "pipeDelimited"}, LIST, "c=rye%7Coat%2C1"),
        ("query", {"style": "deepObject"}, MAP, "c[R]=100&c[G]=200"),
        ("query", {"allowReserved": True}, "a/b&c", "c=a/b%26c"),
        ("query", {"content": {"application/json": {}}}, {"R": 1}, "c=%7B%22R%22%3A1%7D"),
        ("path", {}, "a/b", "/a/a%2Fb"),
        ("path", {}, MAP, "/a/R,100,G,200"),
        ("path", {"explode": True}, MAP, "/a/R=100,G=200"),
        ("path", {"style": "label", "explode": True}, LIST, "/a/.rye.oat%2C1"),
        ("path", {"style": "matrix"}, LIST, "/a/;c=rye,oat%2C1"),
        ("path", {"style": "matrix", "explode": True}, MAP, "/a/;R=100;G=200"),
        ("header", {"explode": True}, MAP, "R=100,G=200"),
        ("cookie", {}, "a; b", "c=a%3B%20b"),
    ],
)
def test_a_parameter_is_written_as_its_style_says(place, stated, value, sent):
    made = request({"c": value}, parameters=[{"name": "c", "in": place, **stated}])
    assert {"query": made.query, "path": made.path}.get(place, "".join(made.headers.values())) == sent


def body(media, value, **more):
    return request({"body": value}, requestBody={"content": {media: more}})


def test_a_body_is_what_its_label_says():
    form = "application/x-www-form-urlencoded"
    assert body(form, {"to": ["a", "b"], "o": {"k": 1}}).body == b"to=a&to=b&o=%7B%22k%22%3A1%7D"
    assert body(form, {"o": {"k": 1}}, encoding={"o": {"style": "deepObject"}}).body == b"o[k]=1"
    made = body("multipart/form-data", {"to": ["a", "b"], 'x"\r\n': {"k": 1}})
    head = f"Content-Type: {made.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + made.body, policy=policy.HTTP).iter_parts()
    assert [(each.get_content_type(), each.get_payload()) for each in parts] == [
        ("text/plain", "a"),
        ("text/plain", "b"),
        ("application/json", '{"k":1}'),
    ]
    for media, value in (("application/xml", {"a": 1}), ("multipart/form-data", "text")):
        with pytest.raises(InputError, match="cannot be sent as"):
            body(media, value)


def test_a_served_api_gets_the_query_as_it_was_written(tmp_path):
    async def echo(scope, receive, send):
        await PlainTextResponse(scope["query_string"])(scope, receive, send)

    parameters = [{"name": "tag", "in": "query"}, {"name": "flours", "in": "query", "explode": False}]
    write_files(tmp_path, {"stacks/a.json": document(parameters=parameters)})
    stack = stack_text("""
    apps: {support: {location: us}}
    remotes: {api: {kind: external, url: "https://a.example.com", openapi: a.json, auth: {kind: none}}}
    secrets: {key: {source: manual}}
    """)
    with serving(echo) as url, wired(tmp_path, text=stack, served={"api": url}):
        said = cxwire(
            "call", "api", "run", "-s", "dev", '--arg=tag:=["new","hot"]', '--arg=flours:=["rye","oat"]'
        )
    assert said.stdout.strip() == "tag=new&tag=hot&flours=rye,oat"
