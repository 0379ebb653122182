"""The least that a bridge could be: uvicorn and httpx, passing a body on to the address in TO."""

import os
from typing import Any

import httpx
import uvicorn

client = httpx.AsyncClient(timeout=30, trust_env=False)


async def proxy(scope: Any, receive: Any, send: Any) -> None:
    body = (await receive())["body"]
    answer = await client.post(os.environ["TO"], content=body, headers={"A2A-Version": "1.0"})
    await send({"type": "http.response.start", "status": answer.status_code, "headers": []})
    await send({"type": "http.response.body", "body": answer.content})


uvicorn.run(proxy, port=int(os.environ["PORT"]), log_level="warning", lifespan="off", ws="none")
