"""Runs an agent of this folder on the listening socket that it is given as standard input."""

import socket

import uvicorn


def run(app):
    async def below_any_host(scope, receive, send):
        path = scope.get("path", "").removeprefix("/agent.example.com") or "/"
        await app(scope | {"path": path}, receive, send)

    uvicorn.Server(uvicorn.Config(below_any_host, log_level="critical")).run([socket.socket(fileno=0)])
