"""An MCP server with the fault that its argument names. It writes its ids to FAULT.ids."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

fault = sys.argv[1]
ids = [os.getpid()]
if fault == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ids.append(subprocess.Popen(["sleep", "600"]).pid)
Path(f"{fault}.ids").write_text(json.dumps(ids))

if fault == "quits":
    sys.exit(7)
if fault == "mute":
    time.sleep(600)
while fault in ("babbles", "endless"):
    print("x" * 1000, end="\n" if fault == "babbles" else "")


def answer(request: Any, **members: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **members}), end="\r\n", flush=True)


print("Welcome! This line is not JSON.")
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize" and fault == "refuses":
        answer(request, error={"code": 1, "message": f"bad token {os.environ['TOKEN']}"})
    elif request["method"] == "initialize":
        answer(request, result={"protocolVersion": "2024-11-05"})
    elif request["method"] == "tools/list" and "cursor" not in request["params"]:
        answer(request, result={"tools": [{"name": "first"}], "nextCursor": "on"})
    elif request["method"] == "tools/list":
        answer(request, result={"tools": [{"name": "second"}]})
        if fault in ("deaf", "stubborn"):
            time.sleep(600)
    elif request["method"] == "tools/call":
        answer(request, result={"content": 5})
