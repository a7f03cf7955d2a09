"""Starts the real program from a config file, on a computer that seems to have no graphics card."""

import json
import os
import re
import subprocess
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("VARVE", str(ROOT / "build/bin/varve"))
FLASH_NEXT = str(ROOT / "tests/fixtures/tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf")

os.environ["no_proxy"] = "127.0.0.1"


def eventually(look: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 90
    while not (found := look()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.02)
    return found


def is_running(process_id: int) -> bool:
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Varve:
    def __init__(self, folder: Path, config: dict[str, Any], *words: str, **variables: str) -> None:
        self.config = folder / "config.json"
        self.config.write_text(json.dumps(config))
        self._log = folder / "stderr"
        hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [PROGRAM, "serve", "--config", self.config, "--threads=1", "--state-dir", folder / "state", *words],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env={**os.environ, **hidden, **variables},
            )
        eventually(lambda: "ready in" in self.log() or self.process.poll() is not None)
        port = re.search(r":(\d+)/v1, ready in", self.log())
        assert port, self.log()
        self.port = int(port[1])

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def ask(self, path: str, body: Any = None, **headers: str) -> tuple[int, Any]:
        """Posts if there is a body. An underscore in a header's name stands for a dash."""
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"} | {name.replace("_", "-"): text for name, text in headers.items()},
        )
        try:
            with urllib.request.urlopen(request, timeout=90) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, json.load(refusal)

    def get(self, path: str, body: Any = None, **headers: str) -> Any:
        status, answer = self.ask(path, body, **headers)
        assert status == 200, answer
        return answer

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait() == 0, self.log()


class ConfiguredTest(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, config: dict[str, Any], *words: str, **variables: str) -> Varve:
        varve = Varve(self.folder, config, *words, **variables)
        self.addCleanup(varve.stop)
        return varve
