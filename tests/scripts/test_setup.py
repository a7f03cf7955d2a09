"""The set-up scripts, on a copy of them, with mocks for the network, the tools and the graphics cards."""

import functools
import hashlib
import http.server
import shutil
import socket
import subprocess
import tarfile
import tempfile
import threading
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_TOOLS = "bash bzip2 cat chmod curl cut dirname grep mkdir mv nproc readlink rm sha256sum sort tar uname wget"

# Logs its arguments, and records the packages as micromamba does.
MICROMAMBA = """#!/usr/bin/env bash
[[ $1 != config ]] || exit 0
echo "$*" >>"$HOME/installs"
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2/conda-meta"
for package in "${@:3}"; do : >"$2/conda-meta/${package/=/-}-0.json"; done
"""


class Checkout(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.root = self.home / "varve"
        shutil.copytree(ROOT / "scripts", self.root / "scripts")
        shutil.copytree(ROOT / "cmake", self.root / "cmake")
        for name in ("start.sh", "dependencies.txt", "CMakePresets.json"):
            shutil.copy(ROOT / name, self.root)
        (self.home / "bin").mkdir()
        for name in SYSTEM_TOOLS.split():
            if path := shutil.which(name):
                (self.home / "bin" / name).symlink_to(path)

    def mock(self, path: Path | str, script: str) -> None:
        path = self.home / "bin" / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/usr/bin/env bash\n{script}\n")
        path.chmod(0o755)

    def run_here(self, *command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        environment = {"PATH": str(self.home / "bin"), "HOME": str(self.home)}
        return subprocess.run(
            command, cwd=self.home, env=environment, input=stdin, capture_output=True, text=True, timeout=60
        )

    def shell(self, script: str) -> subprocess.CompletedProcess[str]:
        return self.run_here("bash", "-euo", "pipefail", "-c", f'source "{self.root}/scripts/build.sh"; {script}')

    def installs(self) -> list[str]:
        return (self.home / "installs").read_text().splitlines()


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class FetchingMicromamba(Checkout):
    def setUp(self) -> None:
        super().setUp()
        if not (shutil.which("curl") or shutil.which("wget")):
            self.skipTest("needs curl or wget")
        (self.home / "release").write_text(MICROMAMBA)
        handler = functools.partial(QuietHandler, directory=str(self.home))
        self.server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=self.server.serve_forever, args=(0.01,)).start()
        self.addCleanup(self.server.shutdown)

    def use_tools(self, served: str, expected: str) -> subprocess.CompletedProcess[str]:
        url = f"http://127.0.0.1:{self.server.server_port}/{served}"
        checksum = hashlib.sha256(expected.encode()).hexdigest()
        return self.shell(f"micromamba_url={url}; micromamba_sha256={checksum}; use_tools base")

    def test_the_release_is_fetched_and_run(self) -> None:
        result = self.use_tools("release", MICROMAMBA)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual((self.root / ".deps/micromamba").read_text(), MICROMAMBA)
        self.assertEqual(len(self.installs()), 1)

    def test_a_failed_or_altered_download_is_neither_run_nor_kept(self) -> None:
        for served, expected in [("absent", MICROMAMBA), ("release", "something else")]:
            result = self.use_tools(served, expected)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn("put micromamba on the PATH", result.stderr)
            self.assertEqual(list((self.root / ".deps").iterdir()), [])
            self.assertFalse((self.home / "installs").exists())

    def test_the_users_mirror_has_it_too(self) -> None:
        mirror = f"http://127.0.0.1:{self.server.server_port}/conda-forge"
        (self.home / ".condarc").write_text(f"channels:\n  - {mirror}\n")
        (self.home / "conda-forge/linux-64").mkdir(parents=True)
        with tarfile.open(self.home / "conda-forge/linux-64/micromamba-2.9.0-0.tar.bz2", "w:bz2") as package:
            package.add(self.home / "release", "bin/micromamba")

        result = self.use_tools("absent", "something else")
        self.assertIn("~/.condarc", result.stderr)
        self.assertEqual(list((self.root / ".deps").iterdir()), [])
        result = self.use_tools("absent", MICROMAMBA)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn(f"--channel {mirror} ", self.installs()[0])

    def test_a_mirror_that_lacks_it_is_passed_over(self) -> None:
        (self.home / ".condarc").write_text(f"channel_alias: http://127.0.0.1:{self.server.server_port}\n")
        self.assertEqual(self.use_tools("release", MICROMAMBA).returncode, 0)

    def test_a_tool_whose_host_is_out_of_reach_goes_offline(self) -> None:
        if not shutil.which("curl"):
            self.skipTest("needs curl")
        closed = self.enterContext(socket.socket())
        closed.bind(("127.0.0.1", 0))
        self.mock("micromamba", MICROMAMBA)
        self.mock("cmake", '[[ $1 != --build ]] || echo "${NPM_CONFIG_OFFLINE:-} ${CARGO_NET_OFFLINE:-}"')
        for folder in (self.home / ".cargo", self.root / "build"):
            folder.mkdir()
        for port, proxy, offline in [
            (closed.getsockname()[1], "", True),
            (closed.getsockname()[1], "proxy", False),
            (self.server.server_port, "", False),
        ]:
            url = f"http://me:secret@127.0.0.1:{port}"
            self.mock("npm", f"echo {url}")
            (self.home / ".npmrc").write_text(proxy)
            (self.home / ".condarc").write_text(f"channel_alias: {url}\n{proxy}")
            (self.home / ".cargo/config.toml").write_text(f'[source.mine]\nregistry = "sparse+{url}/"\n{proxy}')
            shutil.rmtree(self.root / ".deps", ignore_errors=True)
            result = self.shell("build_for_this_machine release base")
            self.assertEqual(result.stdout, "true true\n" if offline else " \n", result.stderr)
            self.assertEqual("--offline" in self.installs()[-1], offline)
            self.assertNotIn("secret", result.stderr)

    def test_one_on_the_path_is_preferred(self) -> None:
        self.mock("micromamba", MICROMAMBA)
        self.assertEqual(self.use_tools("absent", "").returncode, 0)
        self.assertEqual(len(self.installs()), 1)


class FindingTheMirror(Checkout):
    def mirror(self, settings: str, before: str = "") -> str:
        (self.home / ".condarc").write_bytes(settings.encode())
        result = self.shell(f"{before} conda_mirror")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout.strip()

    def test_however_it_is_named_and_saved(self) -> None:
        for settings in [
            "channels:\n  - defaults\n  - https://m.test/main\n  - https://m.test/cloud/conda-forge/\n",
            "channels: ['https://m.test/cloud/conda-forge', defaults]\n",
            "channels: [https://m.test/cloud/conda-forge]\n",
            "custom_channels:\n  pytorch: https://other.test\n  conda-forge: https://m.test/cloud # 镜像\n",
            'channel_alias: https://other.test\ncustom_channels:\n  "conda-forge": "https://m.test/cloud/"\n',
            "mirrored_channels:\n  conda-forge:\n    - https://m.test/cloud/conda-forge\n",
            "channel_alias: https://m.test/cloud\n",
            "channel_alias:\u00a0https://m.test/cloud\u00a0\n",
        ]:
            for saved in [settings, settings.rstrip(), "\ufeff" + settings.replace("\n", "\r\n")]:
                self.assertEqual(self.mirror(saved), "https://m.test/cloud/conda-forge", saved)
        self.assertEqual(self.mirror("", "CONDA_CHANNEL_ALIAS=https://m.test/"), "https://m.test/conda-forge")

    def test_other_channels_and_comments_name_none(self) -> None:
        settings = "channels:\n- conda-forge\n# - https://m.test/conda-forge\n- https://m.test/conda-forge/label/dev\n"
        self.assertEqual(self.mirror(settings), "")


class Installing(Checkout):
    def setUp(self) -> None:
        super().setUp()
        self.mock("micromamba", MICROMAMBA)

    def test_groups_are_installed_when_first_needed(self) -> None:
        self.shell("use_tools base; use_tools base; use_tools base nvidia; use_tools base")
        first, second = self.installs()
        self.assertRegex(first, r"^create .* cmake=\d")
        self.assertNotRegex(first, "cuda|clang|gtest")
        self.assertRegex(second, r"^install .* cuda-nvcc=\d")

    def test_a_failed_install_names_the_settings(self) -> None:
        self.mock("micromamba", "exit 1")
        result = self.shell("use_tools base")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "condarc.*HTTPS_PROXY")

    def test_a_moved_checkout_installs_again(self) -> None:
        self.shell("use_tools base")
        self.root = self.root.rename(self.home / "moved")
        self.shell("use_tools base")
        self.assertEqual([line.split()[0] for line in self.installs()], ["create", "create"])

    def test_start_hands_varve_its_arguments_folder_input_and_output(self) -> None:
        self.root = self.root.rename(self.home / "my varve")
        self.mock("cmake", "cat; echo building")
        self.mock(self.root / "build/bin/varve", 'printf "%s|" "$PWD" "$PATH" "$@"; cat; exit 7')
        result = self.run_here("my varve/start.sh", "serve", "my model.gguf", "", stdin="typed")
        self.assertEqual(result.stdout, f"{self.home}|{self.home}/bin|serve|my model.gguf||typed")
        self.assertEqual(result.returncode, 7)

    def test_start_runs_nothing_after_a_failed_build(self) -> None:
        self.mock("cmake", "[[ $1 != --build ]]")
        self.mock(self.root / "build/bin/varve", "echo stale")
        result = self.run_here("varve/start.sh")
        self.assertEqual((result.returncode, result.stdout), (1, ""))


class FindingTheCard(Checkout):
    def detect(self, nvidia_smi: str | None = None, vendor: str = "0x8086", kind: str = "0x030000") -> tuple[str, str]:
        if nvidia_smi:
            self.mock("nvidia-smi", nvidia_smi)
        device = self.home / "pci/0000:01:00.0"
        device.mkdir(parents=True, exist_ok=True)
        (device / "vendor").write_text(vendor + "\n")
        (device / "class").write_text(kind + "\n")
        result = self.shell("pci_devices=pci; amd_nodes=nodes; gpu_architectures")
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout.strip(), result.stderr

    def test_no_card(self) -> None:
        self.assertEqual(self.detect(), ("", ""))
        self.assertEqual(self.detect(vendor="0x1002", kind="0x040300"), ("", ""))

    def test_each_architecture_once(self) -> None:
        self.assertEqual(self.detect("printf '%s, 580.95.05\n' 8.6 12.0 8.6"), ("sm_120;sm_86", ""))

    def test_radeons_beside_other_graphics(self) -> None:
        for node, version in enumerate([0, 100306, 120001, 110000, 110000, 90010]):
            properties = self.home / f"nodes/{node}/properties"
            properties.parent.mkdir(parents=True)
            properties.write_text(f"simd_count 8\ngfx_target_version {version}\nvendor_id 4098\n")
        architectures, said = self.detect("echo 8.9, 580.10", "0x1002")
        self.assertEqual(architectures, "gfx1100;gfx1201;sm_89")
        self.assertEqual([line.split()[4] for line in said.splitlines()], ["gfx1036:", "gfx90a:"])

    def test_an_unusable_card_is_explained(self) -> None:
        for nvidia_smi, vendor, reason in [
            (None, "0x1002", "Radeon"),
            ("echo 8.9, 570.10", "0x10de", "Update it to 580"),
            ("echo 6.1, 580.10", "0x10de", "compute capability 6.1"),
            ("echo Failed to initialize NVML; exit 18", "0x10de", "does not answer"),
        ]:
            architectures, said = self.detect(nvidia_smi, vendor)
            self.assertEqual(architectures, "")
            self.assertIn(reason, said)
