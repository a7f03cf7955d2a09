"""Our rendering of generated conversations against jinja2's. Set CHAT_TEMPLATE to compare a model's own template."""

import json
import os
import random
import sys
import unittest
from pathlib import Path
from typing import Any

from harness import ROOT, TEMPLATE, ScriptedServer

sys.path.append(str(ROOT / "tests/text"))
from environment import environment

PIECES = [
    "a",
    "Größe",
    "湖",
    "😀",
    " ",
    "\n",
    "\t",
    "\r\n",
    "\u3000",
    "\u00a0",
    "\x01",
    '"',
    "'",
    "\\",
    "&",
    "{{ x }}",
    "<",
    "<|im_end|>",
]


class Conversations:
    """In the shape that templates take without help: results in order, and a system message only at the start."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def text(self) -> str:
        return "".join(self.random.choices(PIECES, k=self.random.randrange(6)))

    def value(self, depth: int = 2) -> Any:
        kind = self.random.randrange(6 if depth else 4)
        if kind == 4:
            return [self.value(depth - 1) for _ in range(self.random.randrange(3))]
        if kind == 5:
            return self.mapping(depth - 1)
        number = self.random.choice(
            [self.random.getrandbits(62), self.random.random() * 10.0 ** self.random.randint(-20, 20)]
        )
        return [self.text(), number, self.random.choice([True, False, None]), -1][kind]

    def mapping(self, depth: int = 2) -> dict[str, Any]:
        return {self.text(): self.value(depth) for _ in range(self.random.randrange(4))}

    def reply(self) -> list[Any]:
        said: Any = {"role": "assistant", "content": self.text()}
        if thinking := self.text():
            said["reasoning_content"] = thinking
        calls = [
            {"id": str(n), "function": {"name": "f", "arguments": self.mapping()}}
            for n in range(self.random.randrange(3))
        ]
        if calls:
            said["tool_calls"] = calls
        return [said, *({"role": "tool", "tool_call_id": each["id"], "content": self.text()} for each in calls)]

    def variables(self) -> dict[str, Any]:
        messages = [{"role": "system", "content": self.text()}] * self.random.randrange(2)
        for _ in range(self.random.randint(1, 3)):
            messages.append({"role": "user", "content": self.text()})
            for _ in range(self.random.randrange(3)):
                messages += self.reply()
        # A set of tools that has come before would get its old order.
        names = [f"f{self.random.getrandbits(40)}" for _ in range(self.random.randrange(3))]
        functions = [{"name": name, "description": "." + self.text(), "parameters": self.mapping()} for name in names]
        return {
            "messages": messages,
            "tools": [{"type": "function", "function": each} for each in functions] or None,
            "add_generation_prompt": self.random.random() < 0.8,
        }

    def options(self) -> dict[str, Any]:
        flags = {name: self.random.random() < 0.5 for name in ("enable_thinking", "preserve_thinking")}
        return {**flags, "reasoning_effort": self.random.choice(["low", "medium", "xhigh"])}


class Templates(unittest.TestCase):
    maxDiff = None

    def test_generated_conversations(self) -> None:
        path = Path(os.environ.get("CHAT_TEMPLATE", TEMPLATE))
        server = ScriptedServer(template=path)
        self.addCleanup(server.stop)
        template = environment().from_string(path.read_text())
        for seed in range(300):
            conversations = Conversations(seed)
            variables, options = conversations.variables(), conversations.options()
            ours = server.post("/apply-template", {**variables, "chat_template_kwargs": options})["prompt"]
            self.assertEqual(ours, template.render(**variables, **options), json.dumps(variables))
