"""The Windows zip under Wine, as a user would unpack and start it."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import unittest
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WINDOWS_BUILD", ROOT / "build-windows"))
FIXTURE = ROOT / "tests/fixtures/tiny-qwen35moe"
SECONDS = 300
SYSTEM_LIBRARIES = r"api-ms-.*|advapi32|bcrypt.*|crypt32|iphlpapi|kernel32|ntdll|secur32|setupapi|userenv|winmm|ws2_32"

os.environ["no_proxy"] = "127.0.0.1"


def on_windows(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


class Zip(unittest.TestCase):
    def setUp(self) -> None:
        # No single one of the older code pages has all these letters.
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())) / "Zoë's 模型 Ж"
        with zipfile.ZipFile(BUILD / "varve-windows.zip") as archive:
            archive.extractall(self.folder)
        self.program = self.folder / "varve/varve.exe"
        self.model = Path(shutil.copy(FIXTURE / "tiny-qwen35moe-F16.gguf", self.folder / "größe.gguf"))

    def serve(self, *options: str) -> tuple[subprocess.Popen[str], str]:
        """The server, and its log up to the line that gives its address."""
        state = on_windows(self.folder / "état")
        command = ["wine", str(self.program), "serve", on_windows(self.model), "--port=0", "--state-dir", state]
        server = self.enterContext(subprocess.Popen([*command, *options], stderr=subprocess.PIPE, encoding="utf-8"))
        self.addCleanup(server.kill)
        deadline = threading.Timer(SECONDS, server.kill)
        deadline.start()
        self.addCleanup(deadline.cancel)
        assert server.stderr
        log = ""
        for line in server.stderr:
            log += line
            if "127.0.0.1:" in line:
                return server, log
        self.fail(log)

    def check_reply(self, log: str, tokens: int) -> None:
        golden = json.loads((FIXTURE / "golden.json").read_text(encoding="utf-8"))
        self.assertLessEqual(tokens, golden["tolerance"]["exact_steps"])
        [address] = re.findall(r"127\.0\.0\.1:\d+", log)[-1:]
        body = {"prompt": golden["prompt_text"], "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
        request = urllib.request.Request(
            f"http://{address}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request, timeout=SECONDS) as response:
            reply = json.load(response)
        self.assertEqual(reply["choices"][0]["text"], "".join(step["text"] for step in golden["steps"][:tokens]))

    def test_holds_one_program_that_needs_only_windows(self) -> None:
        self.assertEqual({path.name for path in self.program.parent.iterdir()}, {"varve.exe", "LICENSE", "NOTICE"})
        headers = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", self.program], encoding="utf-8")
        libraries = re.findall(r"dll name: (.+)\.dll", headers.lower())
        self.assertIn("kernel32", libraries)
        self.assertEqual([name for name in libraries if not re.fullmatch(SYSTEM_LIBRARIES, name)], [])

    def test_holds_the_kernels_for_every_card(self) -> None:
        """By the notes that the compilers leave in them."""
        program = self.program.read_bytes()
        self.assertEqual(set(re.findall(rb"-arch sm_(\d+) ", program)), set(b"80 86 89 90 120".split()))
        self.assertEqual(set(re.findall(rb"amdhsa--gfx(\d{4})", program)), set(b"1100 1101 1102 1200 1201".split()))

    def test_serves_on_the_cpu_until_ctrl_c(self) -> None:
        server, log = self.serve("--device=cpu")
        self.check_reply(log, tokens=16)
        server.send_signal(signal.SIGINT)  # which Wine turns into Ctrl-C
        self.assertEqual(server.wait(SECONDS), 0)
        self.assertIn(on_windows(self.model), (self.folder / "état/last-model").read_text(encoding="utf-8"))

    def test_serves_on_a_radeon_whose_runtime_is_in_a_named_folder(self) -> None:
        runtime = Path(shutil.copytree(BUILD / "hip-stub", self.folder / "運行"))
        _, log = self.serve("--device=gpu", "--context=512", "--lib-dir", on_windows(runtime))
        self.assertIn("checked the Stub Radeon", log)
        self.check_reply(log, tokens=4)
