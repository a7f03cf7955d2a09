#!/usr/bin/env python3
"""Starts a server and keeps it busy with clients that talk, hang up and misbehave. See docs/scheduling.md."""

import argparse
import contextlib
import http.client
import json
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
CHAT = "/v1/chat/completions"
MIB = 1 << 20
PATIENCE_SECONDS = 300
# For each route, what ends a streamed reply, and the member that a whole one has.
ENDINGS = {
    CHAT: (b"data: [DONE]", "choices"),
    "/v1/messages": (b"event: message_stop", "stop_reason"),
    "/v1/responses": (b'"total_tokens"', "output"),
}
COUNT = "/v1/messages/count_tokens"
LONG_TEXT_WORDS = 50_000
WORDS = ["row", "status", "ok", "7", "é"]
PROBES = 7
# Other company in a pass changes a reply's rounding. Another's state would change much more.
MEDIAN_LOGPROB_LIMIT = 0.1
CHOICE = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
BAD_BODIES = [
    b"",
    b'{"messages": [',
    b"\xff\xfe",
    b"[" * 10_000,
    b'{"messages": 3, "max_tokens": 5}',
    b'{"messages": [{"role": "user", "content": "a"}], "max_tokens": "many"}',
    b'{"messages": [{"role": "nobody", "content": "a"}], "max_tokens": 5}',
]


Steps = list[tuple[str, float]]  # tokens and their log-probabilities


class Fault(Exception):
    pass


class Client:
    """Holds one conversation after another, and now and then does something else."""

    def __init__(self, port: int, seed: int, words: int, known: dict[str, Steps]) -> None:
        self.port = port
        self.known = known
        self.random = random.Random(seed)
        self.words = words
        self.messages: list[dict[str, str]] = []
        self.done: Counter[str] = Counter()
        self.faults: list[str] = []
        self.slowest_seconds = 0.0

    def leave_replies(self, count: int) -> None:
        """The server remembers each, until it has no room for more."""
        for _ in range(count):
            self.answer(
                CHAT, {"messages": [{"role": "user", "content": self.random.randbytes(4).hex()}], "max_tokens": 1}
            )

    def run(self, deadline: float) -> None:
        weights = {
            self.take_turn: 8,
            self.ask_aside: 3,
            self.ask_for_json: 1,
            self.ask_again: 1,
            self.count_long_text: 1,
            self.hang_up: 3,
            self.stop_sending: 1,
            self.send_nonsense: 2,
        }
        while time.monotonic() < deadline and not self.faults:
            [act] = self.random.choices(list(weights), list(weights.values()))
            began = time.monotonic()
            try:
                act()
                self.done[act.__name__] += 1
                self.slowest_seconds = max(self.slowest_seconds, time.monotonic() - began)
            except (Fault, OSError, http.client.HTTPException, ValueError, LookupError) as error:
                self.faults.append(f"{act.__name__}: {error!r}")

    def text(self, most_words: int) -> str:
        return " ".join(self.random.choices(WORDS, k=self.random.randint(1, most_words)))

    def next_request(self, **fields: object) -> dict[str, Any]:
        if len(self.messages) > 8 or self.random.random() < 0.1:
            del self.messages[2 * self.random.randint(0, 1) :]
        messages = [*self.messages, {"role": "user", "content": self.text(self.words)}]
        # Each dialect ignores the other's name for them.
        return {"messages": messages, "input": messages, "max_tokens": self.random.randint(1, 40), **fields}

    @contextlib.contextmanager
    def sent(self, path: str, body: bytes, length: int | None = None) -> Iterator[http.client.HTTPConnection]:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)) as connection:
            headers = {"Content-Type": "application/json", "Content-Length": str(length or len(body))}
            connection.request("POST", path, body, headers)
            yield connection

    def answer(self, path: str, request: dict[str, Any]) -> bytes:
        with self.sent(path, json.dumps(request).encode()) as connection:
            response = connection.getresponse()
            body = response.read()
        last_event, member = ENDINGS[path]
        if response.status != 200 or not (last_event in body if request.get("stream") else member in json.loads(body)):
            raise Fault(f"{path} gave {response.status} and {body[-300:]!r}")
        return body

    def take_turn(self) -> None:
        request = self.next_request(stream=self.random.random() < 0.5)
        self.answer(self.random.choice(list(ENDINGS)), request)
        self.messages = [*request["messages"], {"role": "assistant", "content": self.text(20)}]

    def ask_aside(self) -> None:
        self.answer(CHAT, {"messages": [{"role": "user", "content": self.text(10)}], "max_tokens": 4})

    def ask_for_json(self) -> None:
        wanted = {"type": "json_schema", "json_schema": {"name": "choice", "schema": CHOICE, "strict": True}}
        request = self.next_request(response_format=wanted, reasoning_effort="none", max_tokens=200)
        [choice] = json.loads(self.answer(CHAT, request))["choices"]
        if choice["finish_reason"] == "stop" and not isinstance(json.loads(choice["message"]["content"])["ok"], bool):
            raise Fault(f"{choice} does not fit its schema")

    def continuation(self, prompt: str) -> Steps:
        request = {"prompt": prompt, "max_tokens": 6, "temperature": 0, "logprobs": 0}
        with self.sent("/v1/completions", json.dumps(request).encode()) as connection:
            steps = json.load(connection.getresponse())["choices"][0]["logprobs"]
        return list(zip(steps["tokens"], steps["token_logprobs"], strict=True))

    def ask_again(self) -> None:
        """What the idle server was asked. Replies are compared up to where they part, as they may at a near tie."""
        differences = []
        for prompt, known in self.known.items():
            for (token, logprob), (known_token, known_logprob) in zip(self.continuation(prompt), known, strict=False):
                differences.append(abs(logprob - known_logprob))
                if token != known_token:
                    break
        if len(differences) < 2 * PROBES or statistics.median(differences) > MEDIAN_LOGPROB_LIMIT:
            raise Fault(f"replies differ from those of the idle server, by {differences}")

    def count_long_text(self) -> None:
        """It needs as much memory as an agent's request, and soon fills the cache of tokenized text."""
        request = {"messages": [{"role": "user", "content": self.text(LONG_TEXT_WORDS)}]}
        with self.sent(COUNT, json.dumps(request).encode()) as connection:
            if json.load(connection.getresponse())["input_tokens"] < 1:
                raise Fault("no tokens were counted")

    def hang_up(self) -> None:
        request = self.next_request(stream=self.random.random() < 0.7, max_tokens=2000)
        with self.sent(self.random.choice(list(ENDINGS)), json.dumps(request).encode()) as connection:
            if request["stream"] and self.random.random() < 0.5:
                connection.getresponse().read(self.random.randint(1, 3000))
            else:
                time.sleep(self.random.expovariate(10))

    def stop_sending(self) -> None:
        with self.sent(CHAT, b'{"messages"', length=1000):
            pass

    def send_nonsense(self) -> None:
        body = self.random.choice(BAD_BODIES)
        with self.sent(self.random.choice(list(ENDINGS)), body) as connection:
            response = connection.getresponse()
            if response.status != 400 or not json.loads(response.read())["error"]["message"]:
                raise Fault(f"{body[:80]!r} gave {response.status}")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def await_health(server: subprocess.Popen[bytes], port: int) -> None:
    while server.poll() is None:
        with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection(HOST, port)) as connection:
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return
        time.sleep(0.2)
    raise Fault("the server ended as it started")


def resident_mib(process: int) -> float:
    found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    if not found:
        raise Fault("the server has ended")
    return int(found[1]) * 1024 / MIB


def soak(server: subprocess.Popen[bytes], port: int, options: argparse.Namespace) -> None:
    await_health(server, port)
    seconds = 60 * options.minutes
    first = Client(port, options.seed - 1, options.words, {})
    prompts = [f"{index} {first.text(options.words)}" for index in range(PROBES)]
    known = {prompt: first.continuation(prompt) for prompt in prompts}
    clients = [Client(port, options.seed + index, options.words, known) for index in range(options.clients)]
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(lambda client: client.leave_replies(options.past_replies // len(clients)), clients))
    deadline = time.monotonic() + seconds
    for thread in (
        threads := [threading.Thread(target=client.run, args=[deadline], daemon=True) for client in clients]
    ):
        thread.start()
    memory = []
    while any(thread.is_alive() for thread in threads):
        memory.append(resident_mib(server.pid))
        time.sleep(seconds / 200)
    done = sum((client.done for client in clients), Counter[str]())
    print(", ".join(f"{act}: {count}" for act, count in done.most_common()))
    print(f"the slowest took {max(client.slowest_seconds for client in clients):.1f} s")
    if faults := [fault for client in clients for fault in client.faults]:
        raise Fault("\n".join(faults))

    server.terminate()
    if server.wait(20) != 0:
        raise Fault(f"the server ended with status {server.returncode}")

    # The caches fill in the first quarter.
    quarters = [statistics.median(memory[i * len(memory) // 4 : (i + 1) * len(memory) // 4]) for i in range(4)]
    print("resident MiB in each quarter:", ", ".join(f"{mib:.0f}" for mib in quarters))
    if (growth := max(quarters[2:]) - quarters[1]) > options.growth_mib:
        raise Fault(f"memory grew by {growth:.0f} MiB after the second quarter")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--words", type=int, default=100, help="the most in a message; five must fit the context")
    parser.add_argument("--growth-mib", type=float, default=8, help="allowed after the second quarter")
    parser.add_argument("--past-replies", type=int, default=0, help="short ones to ask for before the clock starts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("command", nargs="+", help="varve serve MODEL ...; --port and --state-dir are added")
    options = parser.parse_args()

    port = free_port()
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryFile() as log:
        server = subprocess.Popen([*options.command, "--port", str(port), "--state-dir", state], stdout=log, stderr=log)
        try:
            soak(server, port, options)
        except (Fault, subprocess.TimeoutExpired) as fault:
            log.seek(0)
            sys.exit(f"{log.read()[-6000:].decode(errors='replace')}\nFailed: {fault}")
        finally:
            server.kill()
            server.wait()
    print("Passed.")


if __name__ == "__main__":
    main()
