"""The examples for nginx and systemd, given to those programs. `.ci/run examples` installs them and runs this."""

import socket
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path
from typing import Any

import openai
from harness import END, ROOT, ScriptedServer, user

SECONDS = 60
NGINX = """daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    include varve.conf;
}
"""


def example(name: str, replacements: dict[str, str]) -> str:
    text = (ROOT / "examples" / name).read_text(encoding="utf-8")
    for old, new in replacements.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def server_called(name: str) -> ScriptedServer:
    return ScriptedServer(model=lambda _: [name, END])


class Nginx(unittest.TestCase):
    def setUp(self) -> None:
        self.servers = {name: server_called(name) for name in "AB"}
        self.addCleanup(self.stop_servers)
        folder, port = Path(self.enterContext(tempfile.TemporaryDirectory())), free_port()
        first, second = (server.url.removeprefix("http://") for server in self.servers.values())
        local = {"192.0.2.1:8080": first, "192.0.2.2:8080": second, "listen 8000": f"listen 127.0.0.1:{port}"}
        (folder / "varve.conf").write_text(example("nginx.conf", local), encoding="utf-8")
        (folder / "nginx.conf").write_text(NGINX, encoding="utf-8")
        nginx = self.enterContext(subprocess.Popen(["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "log"]))
        self.addCleanup(nginx.terminate)
        while not (folder / "nginx.pid").exists():  # which it writes once it listens
            self.assertIsNone(nginx.poll())
            time.sleep(0.02)
        self.url = f"http://127.0.0.1:{port}"
        self.client = self.enterContext(
            openai.OpenAI(base_url=self.url + "/v1", api_key="none", max_retries=0, timeout=SECONDS)
        )

    def stop_servers(self) -> None:
        for server in self.servers.values():
            server.stop()

    def ask(self, headers: dict[str, str], text: str = "Who is there?", **fields: Any) -> Any:
        messages: Any = [user(text)]
        return self.client.chat.completions.create(
            model="any", messages=messages, reasoning_effort="none", extra_headers=headers, **fields
        )

    def answerer(self, headers: dict[str, str], text: str = "Who is there?") -> str:
        return str(self.ask(headers, text).choices[0].message.content)

    def test_conversations_are_spread_and_stay(self) -> None:
        for header in ("x-claude-code-session-id", "session-id", "x-session-affinity", "x-api-key"):
            with self.subTest(header):
                first, second = ([self.answerer({header: f"id-{n}"}, turn) for n in range(32)] for turn in "12")
                self.assertEqual(set(first), {"A", "B"})
                self.assertEqual(second, first)

    def test_conversations_move_when_their_server_stops(self) -> None:
        self.servers.pop("A").stop()
        self.assertEqual({self.answerer({"session-id": f"id-{n}"}) for n in range(32)}, {"B"})

    def test_words_arrive_before_the_reply_ends(self) -> None:
        heard = threading.Event()
        self.addCleanup(heard.set)

        def model(prompt: str) -> list[str]:
            return [END] if prompt.endswith("first") and heard.wait(2 * SECONDS) else ["first"]

        for server in self.servers.values():
            server.model = model
        for chunk in self.ask({}, stream=True):
            if chunk.choices and chunk.choices[0].delta.content:
                heard.set()
        self.assertTrue(heard.is_set())

    def test_a_body_of_megabytes_and_the_servers_own_page_are_let_through(self) -> None:
        reply = self.ask(
            {"Host": "localhost:8000", "Origin": "http://localhost:8000"}, extra_body={"user": "x" * 2**21}
        )
        self.assertIn(reply.choices[0].message.content, self.servers)


class Systemd(unittest.TestCase):
    def test_finds_nothing_wrong_with_the_unit(self) -> None:
        unit = Path(self.enterContext(tempfile.TemporaryDirectory())) / "varve.service"
        unit.write_text(example(unit.name, {"/opt/varve/bin/varve": "/bin/true"}), encoding="utf-8")
        verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=False)
        self.assertEqual((verdict.returncode, verdict.stderr), (0, ""))
