"""The check of which folder may include what."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def check(source: str, header: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "CMakeLists.txt", folder)
        path = Path(folder, "src", source)
        path.parent.mkdir(parents=True)
        path.write_text(f"#include <vector>\n#include {header}\n")
        command = [sys.executable, str(ROOT / ".ci/check_includes.py")]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


class Includes(unittest.TestCase):
    def test_allowed(self) -> None:
        for source, header in [
            ("model/a.cpp", '"ops/device.h"'),
            ("format/quant/a.h", '"format/matrix.h"'),
            ("platform/a.cpp", "<sys/mman.h>"),
            ("gpu/a.cu", "<cuda_fp16.h>"),
            ("text/a.cpp", "<nlohmann/json.hpp>"),
        ]:
            with self.subTest(header):
                result = check(source, header)
                self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_refused(self) -> None:
        for source, header, reason in [
            ("ops/a.h", '"model/model.h"', "ops/ may not use"),
            ("ops/a.h", "<model/model.h>", "ops/ may not use"),
            ("gpu/a.cu", '"cpu/pool.h"', "gpu/ may not use"),
            ("ops/a.h", '"ops/../model/model.h"', "not named from src/"),
            ("server/a.cpp", "<unistd.h>", "only platform/"),
            ("gpu/a.cpp", "<dlfcn.h>", "only platform/"),
            ("platform/a.cpp", "<hip/hip_runtime.h>", "only gpu/"),
        ]:
            with self.subTest(header):
                result = check(source, header)
                self.assertEqual(result.returncode, 1)
                self.assertIn(f"src/{source}:2:", result.stderr)
                self.assertIn(reason, result.stderr)
