"""An MCP server made with the official SDK: sdk_server.py stdio [WORD...], or sdk_server.py events|json PORT

Over HTTP it prints its port on 127.0.0.1, and wants the header X-Token: sesame.
"""

import json
import os
import socket
import sys
import warnings
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from mcp.server.fastmcp import Context, FastMCP, Image

warnings.simplefilter("ignore")  # the SDK warns of its own settings
server = FastMCP("tests", log_level="CRITICAL", json_response=sys.argv[1] == "json")
cancelled = []


def repeat(text: str, times: int = 1) -> str:
    """Says it again."""
    return text * times


def surroundings() -> str:
    return json.dumps({"words": sys.argv[2:], "variables": dict(os.environ), "folder": os.getcwd(), "id": os.getpid()})


def refuse() -> str:
    raise ValueError("not today")


def draw() -> Any:
    return ["a dot:", Image(data=b"dot", format="png"), Image(Path(__file__).parents[1] / "fixtures/images/red.png")]


async def dawdle() -> None:
    try:
        await anyio.sleep(600)
    finally:
        cancelled.append(True)


def count_cancelled() -> int:
    return len(cancelled)


async def learn(context: Context) -> str:
    server.add_tool(lambda: "learnt", name="new")
    await context.session.send_tool_list_changed()
    await context.session.send_ping()
    return "done"


def crash() -> None:
    os._exit(3)


for tool in (repeat, surroundings, refuse, draw, dawdle, count_cancelled, learn, crash):
    server.add_tool(tool)


def serve_http() -> None:
    application = server.streamable_http_app()

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and (b"x-token", b"sesame") not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body", "body": b""})
        else:
            await application(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if sys.argv[1] == "stdio":
    server.run()
else:
    serve_http()
