"""Starts scripted_server, and points the official clients at it."""

import json
import os
import subprocess
import tempfile
import threading
import unittest
import urllib.request
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anthropic
import openai

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("SCRIPTED_SERVER", str(ROOT / "build/bin/scripted_server"))
VOCABULARY = ROOT / "tests/fixtures/tiny-qwen35/tiny-qwen35-F16.gguf"
TEMPLATE = ROOT / "tests/fixtures/agent-template.jinja"
END = "<|im_end|>"

os.environ["no_proxy"] = "127.0.0.1"


def call(name: str, **arguments: str) -> str:
    """As the model writes one."""
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def thought(thinking: str, answer: str) -> str:
    return f"{thinking}\n</think>\n\n{answer}"


def filler(characters: int) -> str:
    """With the tiny vocabulary, a character is nearly a token."""
    return "".join(f"row {n}: status ok\n" for n in range(characters // 16))[:characters]


def schema(**properties: Any) -> dict[str, Any]:
    """A type's name stands for a schema of that type."""
    typed = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    return {"type": "object", "properties": typed}


class ScriptedServer:
    """`model` gets the text so far and returns the next words. By default those come from `says`."""

    def __init__(
        self,
        context: int = 65536,
        template: Path = TEMPLATE,
        vocabulary: Path = VOCABULARY,
        model: Callable[[str], list[str]] | None = None,
    ) -> None:
        self.prompts: list[str] = []
        self._replies: deque[list[str]] = deque()
        self.model = model or (lambda _: self._replies.popleft() if self._replies else [END])
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [PROGRAM, vocabulary, template, str(context)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        assert self._process.stdout
        port = self._process.stdout.readline()
        assert port, self.log()
        self.url = f"http://127.0.0.1:{int(port)}"
        self._thread = threading.Thread(target=self._answer, daemon=True)
        self._thread.start()

    def _answer(self) -> None:
        assert self._process.stdout and self._process.stdin
        for line in self._process.stdout:
            self.prompts.append(json.loads(line))
            print(json.dumps(self.model(self.prompts[-1])), file=self._process.stdin, flush=True)

    def says(self, *pieces: str) -> None:
        """Queues a reply. No token spans two pieces."""
        self._replies.append([*pieces, END])

    def post(self, path: str, body: Any) -> Any:
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)

    def count(self, text: str) -> int:
        return len(self.post("/tokenize", {"content": text})["tokens"])

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def stop(self) -> None:
        self._process.terminate()
        self._thread.join()
        self._process.communicate()
        log = self.log()
        self._log.close()
        assert self._process.returncode == 0, log


class ClientTest(unittest.TestCase):
    """Each test has a server of its own. The clients check every reply against their types."""

    context = 65536
    maxDiff = None

    def setUp(self) -> None:
        self.server = ScriptedServer(self.context)
        self.addCleanup(self.server.stop)
        options: Any = {"api_key": "none", "max_retries": 0, "timeout": 60, "_strict_response_validation": True}
        self.openai: Any = self.enterContext(openai.OpenAI(base_url=self.server.url + "/v1", **options))
        self.anthropic: Any = self.enterContext(anthropic.Anthropic(base_url=self.server.url, **options))

    @property
    def prompt(self) -> str:
        return self.server.prompts[-1]

    def chat(self, messages: list[Any], **fields: Any) -> Any:
        return self.openai.chat.completions.create(model="any", messages=messages, **fields)

    def message(self, messages: list[Any], max_tokens: int = 4000, **fields: Any) -> Any:
        return self.anthropic.messages.create(model="any", messages=messages, max_tokens=max_tokens, **fields)

    def response(self, items: Any, **fields: Any) -> Any:
        return self.openai.responses.create(model="any", input=items, **fields)

    def assert_read_from(self, cached_tokens: int, start: str) -> None:
        """The last prompt was cached up to the last `start` in it, give or take the end of the turn before."""
        before = self.server.count(self.prompt[: self.prompt.rindex(start)])
        self.assertGreaterEqual(cached_tokens, before - self.server.count(END + "\n"))


def user(text: Any) -> dict[str, Any]:
    return {"role": "user", "content": text}


def function(name: str, parameters: dict[str, Any], **fields: Any) -> dict[str, Any]:
    """A tool of Chat Completions."""
    return {"type": "function", "function": {"name": name, "parameters": parameters, **fields}}


def result(call_id: str, text: str) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call_id, "content": text}
