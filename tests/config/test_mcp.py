"""GET /mcp and POST /mcp/call, against servers made with the official SDK and against faulty ones."""

import base64
import http.client
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from configured import FLASH_NEXT, ROOT, ConfiguredTest, Varve, eventually, is_running

SDK_SERVER = str(Path(__file__).with_name("sdk_server.py"))
FAULTY_SERVER = str(Path(__file__).with_name("faulty_server.py"))
ON_STDIO = {"command": sys.executable, "args": [SDK_SERVER, "stdio"]}
TOKEN = {"X-Token": "sesame"}
RED = base64.b64encode((ROOT / "tests/fixtures/images/red.png").read_bytes()).decode()


def faulty(fault: str) -> dict[str, Any]:
    return {"command": sys.executable, "args": ["-S", FAULTY_SERVER, fault], "env": {"TOKEN": "sesame"}}


def own(servers: dict[str, Any], **limits: Any) -> dict[str, Any]:
    return {"version": 1, "model": FLASH_NEXT, "port": 0, "lazy_load": True, "mcp_servers": servers, "mcp": limits}


def servers_of(varve: Varve) -> dict[str, Any]:
    return {server["name"]: server for server in varve.get("/mcp")["servers"]}


def settled(varve: Varve) -> dict[str, Any]:
    eventually(lambda: all(server["status"] != "starting" for server in servers_of(varve).values()))
    return servers_of(varve)


def call(varve: Varve, server: str, tool: str, **arguments: Any) -> Any:
    return varve.get("/mcp/call", {"server": server, "tool": tool, "arguments": arguments})


def said(content: str, is_error: bool = False, truncated: bool = False) -> dict[str, Any]:
    return {"content": content, "is_error": is_error, "truncated": truncated}


class McpTest(ConfiguredTest):
    def listen(self, kind: str, port: int = 0) -> tuple["subprocess.Popen[str]", int]:
        process = self.enterContext(
            subprocess.Popen([sys.executable, SDK_SERVER, kind, str(port)], stdout=subprocess.PIPE, text=True)
        )
        self.addCleanup(process.kill)
        assert process.stdout
        return process, int(process.stdout.readline())

    def over_http(self, port: int, **keys: Any) -> dict[str, Any]:
        return {"url": f"http://127.0.0.1:{port}/mcp", "headers": TOKEN, **keys}

    def ids_of(self, fault: str) -> list[int]:
        return list(json.loads((self.folder / f"{fault}.ids").read_text()))


class OfficialServers(McpTest):
    def test_every_transport(self) -> None:
        servers = {kind: self.over_http(self.listen(kind)[1]) for kind in ("events", "json")} | {"stdio": ON_STDIO}
        varve = self.start(own(servers, max_result_chars=100, max_rounds=3))
        for name, server in settled(varve).items():
            with self.subTest(name):
                self.assertEqual(server["status"], "ready", server)
                tool = server["tools"][0]
                self.assertEqual((tool["name"], tool["description"]), ("repeat", "Says it again."))
                self.assertEqual(tool["input_schema"]["required"], ["text"])
                self.assertEqual(call(varve, name, "repeat", text='层\n"', times=2), said('层\n"层\n"'))
                self.assertEqual(call(varve, name, "repeat", text="层", times=100), said("层" * 100))
                self.assertEqual(call(varve, name, "repeat", text="层" * 200_000), said("层" * 100, truncated=True))
                self.assertEqual(call(varve, name, "refuse"), said("Error executing tool refuse: not today", True))
                drawn = said("a dot:\n[image left out: it is damaged, of another format, or past a limit]")
                self.assertEqual(call(varve, name, "draw"), drawn | {"images": [f"data:image/png;base64,{RED}"]})
                with ThreadPoolExecutor(8) as pool:
                    calls = [pool.submit(call, varve, name, "repeat", text=f"n{n}") for n in range(16)]
                self.assertEqual([each.result() for each in calls], [said(f"n{n}") for n in range(16)])
        listing = varve.get("/mcp")
        self.assertEqual((listing["tools"], listing["max_rounds"]), (24, 3))
        self.assertNotIn("sesame", json.dumps(listing))

    def test_a_program_from_stratas_file_gets_no_shell_and_no_key(self) -> None:
        (self.folder / "work").mkdir()
        words = ["two words", "$HOME; touch made", ""]
        program = {"command": Path(sys.executable).name, "args": [SDK_SERVER, "stdio", *words], "cwd": "work"}
        program_variables = {"PATH": str(Path(sys.executable).parent), "TOKEN": "sesame"}
        config = {
            "args": ["--native", FLASH_NEXT],
            "port": 0,
            "mcp": {"timeout_s": 600},
            "mcpServers": {"a": program | {"env": program_variables}},
        }
        varve = self.start(config, VARVE_API_KEY="none", PATH="/nowhere", KEPT="yes")

        seen = json.loads(call(varve, "a", "surroundings")["content"])
        self.assertEqual(seen["words"], words)
        self.assertEqual(Path(seen["folder"]), (self.folder / "work").resolve())
        self.assertEqual(
            [seen["variables"].get(name) for name in ("TOKEN", "KEPT", "VARVE_API_KEY")], ["sesame", "yes", None]
        )
        self.assertNotIn("sesame", json.dumps(varve.get("/mcp")))

        self.assertEqual(call(varve, "a", "learn"), said("done"))
        eventually(lambda: servers_of(varve)["a"]["tools"][-1]["name"] == "new")

        leaver = http.client.HTTPConnection("127.0.0.1", varve.port, timeout=1)
        leaver.request("POST", "/mcp/call", json.dumps({"server": "a", "tool": "dawdle"}))
        self.assertRaises(TimeoutError, leaver.getresponse)
        leaver.close()
        eventually(lambda: call(varve, "a", "count_cancelled") == said("1"))

        self.assertEqual(call(varve, "a", "crash"), said("The call to a failed: it exited with status 3", True))
        self.assertEqual(
            servers_of(varve)["a"], {"name": "a", "status": "failed", "error": "it exited with status 3", "tools": []}
        )
        again = json.loads(call(varve, "a", "surroundings")["content"])["id"]
        self.assertNotEqual(again, seen["id"])

        with ThreadPoolExecutor() as pool:
            unfinished = pool.submit(call, varve, "a", "dawdle")
            call(varve, "a", "repeat", text="meanwhile")
            varve.stop()
        self.assertTrue(unfinished.result()["is_error"])
        self.assertFalse(is_running(again))

    def test_http_outlasts_a_timeout_and_a_restart(self) -> None:
        process, port = self.listen("events")
        varve = self.start(own({"a": self.over_http(port), "locked": self.over_http(port, headers={})}, timeout_s=5))
        self.assertEqual(settled(varve)["locked"]["error"], "it answered with status 401; check its headers")
        self.assertEqual(call(varve, "a", "dawdle"), said("The call to a failed: it did not answer within 5 s", True))
        eventually(lambda: call(varve, "a", "count_cancelled") == said("1"))

        process.kill()
        process.wait()
        process, _ = self.listen("events", port)
        self.assertEqual(call(varve, "a", "repeat", text="again"), said("again"))

        process.kill()
        process.wait()
        self.assertIn("could not be reached", call(varve, "a", "repeat", text="gone")["content"])


class FaultyServers(McpTest):
    def test_each_fails_alone(self) -> None:
        errors = {
            "quits": "it exited with status 7",
            "mute": "it did not answer within 5 s",
            "babbles": "what it prints is not MCP",
            "endless": "it sent a message of more than 32 MiB",
            "refuses": "it refused to start or to list its tools; the log has its words",
        }
        servers = {fault: faulty(fault) for fault in [*errors, "deaf", "odd"]}
        servers |= {"absent": {"command": "./absent"}, "off": faulty("off") | {"disabled": True}}
        varve = self.start(own(servers, timeout_s=5))
        varve.get("/v1/completions", {"prompt": "a", "max_tokens": 1})

        listed = settled(varve)
        self.assertEqual({fault: listed[fault].get("error") for fault in errors}, errors)
        self.assertEqual(listed["absent"]["error"], "its command could not be started: No such file or directory")
        self.assertEqual(listed["off"]["status"], "disabled")
        self.assertEqual([tool["name"] for tool in listed["odd"]["tools"]], ["first", "second"])
        self.assertNotIn("sesame", json.dumps(listed))
        self.assertFalse((self.folder / "off.ids").exists())

        self.assertEqual(
            call(varve, "odd", "first"),
            said("The call to odd failed: its result.content must be an array, not 5", True),
        )
        self.assertIn("stopped reading", call(varve, "deaf", "first", text="x" * 4_000_000)["content"])
        for fault in [*errors, "deaf"]:
            [process_id] = self.ids_of(fault)
            eventually(lambda: not is_running(process_id))  # noqa: B023

        for status, body in [
            (404, {"server": "nobody", "tool": "first"}),
            (404, {"server": "odd", "tool": "third"}),
            (409, {"server": "off", "tool": "first"}),
            (400, {"server": "odd", "tool": "first", "arguments": "{}"}),
            (400, {"server": "odd"}),
        ]:
            self.assertEqual(varve.ask("/mcp/call", body)[0], status, body)

    def test_one_that_hangs_in_a_call_is_replaced(self) -> None:
        varve = self.start(own({"a": faulty("deaf")}, timeout_s=2))
        settled(varve)
        [first] = self.ids_of("deaf")
        self.assertIn("did not answer", call(varve, "a", "first")["content"])
        eventually(lambda: servers_of(varve)["a"]["status"] == "failed" and not is_running(first))

    def test_stopping_ends_a_stubborn_one_and_its_child(self) -> None:
        varve = self.start(own({"a": faulty("stubborn"), "b": faulty("mute")}))
        eventually(lambda: servers_of(varve)["a"]["status"] == "ready" and (self.folder / "mute.ids").exists())
        ids = self.ids_of("stubborn")
        self.assertTrue(all(map(is_running, ids)))
        varve.stop()
        eventually(lambda: not any(map(is_running, ids + self.ids_of("mute"))))


class Access(McpTest):
    def status(self, varve: Varve, **headers: str) -> int:
        return varve.ask("/mcp/call", {"server": "a", "tool": "first"}, **headers)[0]

    def test_no_other_page_may_call(self) -> None:
        varve = self.start(own({"a": faulty("odd")}) | {"cors_origins": "*"})
        self.assertEqual(self.status(varve, Origin=f"http://127.0.0.1:{varve.port}"), 200)
        for origin in ("https://page.example", "http://localhost:1", "null", "chrome-extension://a"):
            self.assertEqual(self.status(varve, Origin=origin), 403, origin)
        self.assertEqual(self.status(varve, Host="page.example", Origin="http://page.example"), 403)
        self.assertEqual(self.status(varve, Content_Type="text/plain"), 415)
        self.assertEqual(varve.ask("/mcp", Host="page.example")[0], 403)

    def test_a_key_is_needed_and_opens_no_other_page(self) -> None:
        varve = self.start(own({"a": faulty("odd")}) | {"api_key": "k"})
        self.assertEqual([varve.ask("/mcp")[0], self.status(varve), self.status(varve, x_api_key="k")], [401, 401, 200])
        self.assertEqual(self.status(varve, x_api_key="k", Origin="https://page.example"), 403)
