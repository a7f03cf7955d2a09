"""What the settings of a Strata file do to a running server."""

import socket
import sys
from typing import Any

from configured import FLASH_NEXT, ConfiguredTest, Varve, eventually

HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 12, "ignore_eos": True}


def strata(*args: str, **keys: Any) -> dict[str, Any]:
    return {"args": ["--native", FLASH_NEXT, *args], "port": 0, **keys}


def chat(varve: Varve, **fields: Any) -> Any:
    return varve.get("/v1/chat/completions", HELLO | fields)["choices"][0]["message"]


class WholeFiles(ConfiguredTest):
    def test_a_tuned_file_for_one_card(self) -> None:
        tuning = "--pack packs/q --expert-cache auto --prefill auto:16384 --spec 5 --kv-resident 24576 --mmap-experts"
        config = strata(
            *tuning.split(),
            *["--ple-gguf", FLASH_NEXT, "--mtp", FLASH_NEXT, "--expert-profile", "data/profile.bin"],
            *["--max-context", "3072", "--kv", "int8", "--vram-reserve-mib", "900"],
            exe="engine/strata",
            cwd=str(self.folder),
            log="strata.log",
            gpu=0,
            parallel=3,
            model_name="mine",
            aliases=["default"],
            env={"STRATA_ROUTE_TAIL_SKIP": "2", "STRATA_GR_FAST": "1"},
        )
        (self.folder / "strata.log").write_text("an older line\n")
        varve = self.start(config)
        written = varve.config.read_bytes()

        self.assertEqual(varve.get("/v1/chat/completions", HELLO)["model"], "mine")
        self.assertEqual([model["id"] for model in varve.get("/v1/models")["data"]], ["mine", "default"])
        properties = varve.get("/props")
        self.assertEqual(properties["default_generation_settings"]["n_ctx"], 3072)
        self.assertEqual(properties["total_slots"], 3)
        self.assertEqual(properties["shortcuts"], ["skip-misses-after 2"])
        self.assertRegex(varve.log(), r"kv cache +int8")
        self.assertRegex(varve.log(), r"drafts +layer and lookup")
        for name in [*(word for word in tuning.split() if word.startswith("--")), "STRATA_GR_FAST", "gpu (no such"]:
            self.assertIn(name, varve.log())

        varve.stop()
        self.assertRegex((self.folder / "strata.log").read_text(), r"(?s)^an older line\nreading .*reply 12 tokens")
        self.assertEqual(varve.config.read_bytes(), written)

    def test_a_file_from_windows(self) -> None:
        config = strata(
            *["--pack", "D:\\packs\\q", "--mtp", "D:\\mtp\\rt", "--pool-workers", "6", "--prompt-cache-tail"],
            cwd="D:\\Strata",
            lib_dirs=["D:\\Strata\\rocm"],
            backend="hip",
            gpu=0,
            sampling={"temperature": 0},
        )
        varve = self.start(config)
        self.assertEqual(chat(varve), chat(varve, temperature=0))
        self.assertNotEqual(chat(varve), chat(varve, temperature=2, seed=1))
        self.assertIn("no such path: cwd, lib_dirs, --mtp", varve.log())

    def test_a_file_for_two_cards_with_keys_and_pictures(self) -> None:
        config = strata("--vision", gpu=[0, 1], layer_split="20", api_key="one,two", vision={"mmproj": "m.gguf"})
        varve = self.start(config)
        self.assertEqual(varve.ask("/v1/chat/completions", HELLO)[0], 401)
        self.assertEqual(varve.ask("/v1/chat/completions", HELLO, x_api_key="two")[0], 200)
        self.assertRegex(varve.log(), r"no such path: .*vision.mmproj")
        self.assertNotIn("one,two", varve.log())


class Network(ConfiguredTest):
    def test_address_hosts_and_origins(self) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        pages = {"cors_origins": ["https://page.example"], "trusted_origins": "https://proxy.example"}
        varve = self.start(strata(host="localhost", port=port, allowed_hosts="llm.example", **pages))
        self.assertIn(f"http://localhost:{port}/v1", varve.log())
        self.assertEqual([varve.ask("/health", Host=name)[0] for name in ("llm.example", "other.example")], [200, 403])
        for path, body, statuses in [("/tokenize", {"content": "a"}, [200, 200, 403]), ("/load", {}, [403, 200, 403])]:
            origins = [f"https://{name}.example" for name in ("page", "proxy", "other")]
            self.assertEqual([varve.ask(path, body, Origin=origin)[0] for origin in origins], statuses)

    def test_the_key_in_stratas_variable(self) -> None:
        varve = self.start(strata(api_key="old"), STRATA_API_KEY="new")
        self.assertEqual([varve.ask("/props", x_api_key=key)[0] for key in ("old", "new")], [401, 200])


class Answers(ConfiguredTest):
    def test_sampling(self) -> None:
        filters = {"temperature": 1.5, "top_k": 7, "top_p": 0.75, "min_p": 0.125}
        penalties = {"presence_penalty": -2, "frequency_penalty": -0.5, "repeat_penalty": 0.5}
        varve = self.start(strata(sampling=filters | penalties))
        self.assertEqual(varve.get("/props")["default_generation_settings"]["params"], {"n_predict": -1} | filters)
        self.assertEqual(chat(varve, seed=1), chat(varve, seed=1, **filters, **penalties))
        none = {"presence_penalty": 0, "frequency_penalty": 0, "repeat_penalty": 1}
        self.assertNotEqual(chat(varve, seed=1), chat(varve, seed=1, **none))

    def test_effort(self) -> None:
        varve = self.start(strata("--reasoning-effort", "none"))
        self.assertTrue(varve.get("/apply-template", HELLO)["prompt"].endswith("</think>\n\n"))
        self.assertTrue(
            varve.get("/apply-template", HELLO | {"reasoning_effort": "low"})["prompt"].endswith("<think>\n")
        )

    def test_budget(self) -> None:
        varve = self.start(strata(reasoning_effort="high", reasoning_budget_tokens=3, sampling={"temperature": 0}))
        self.assertTrue(chat(varve)["content"])
        self.assertEqual(chat(varve), chat(varve, reasoning_budget_tokens=3))
        self.assertFalse(chat(varve, reasoning_budget_tokens=-1)["content"])


class Lifecycle(ConfiguredTest):
    def hook(self, code: str) -> list[str]:
        return [sys.executable, "-c", code]

    def test_loads_late_and_unloads_when_idle(self) -> None:
        count = self.hook("open('loads', 'a').write('x'); print('making room')")
        varve = self.start(strata(lazy_load=True, idle_unload_s=1, before_load=count))
        self.assertFalse(varve.get("/health")["loaded"])
        self.assertFalse((self.folder / "loads").exists())
        for loads in ("x", "xx"):
            chat(varve)
            self.assertEqual((self.folder / "loads").read_text(), loads)
            eventually(lambda: not varve.get("/health")["loaded"])
        self.assertEqual(varve.get("/metrics")["engine"]["pool_workers"], 1)
        self.assertIn("making room", varve.log())

    def test_a_failed_hook_stops_a_load_only_if_strict(self) -> None:
        lenient = self.start(strata(before_load="false --now"))
        self.assertIn("warning: before_load failed: it exited with status 1", lenient.log())
        lenient.stop()

        slow = {"before_load": self.hook("import time; time.sleep(600)"), "before_load_timeout_s": 0.2}
        strict = self.start(strata(lazy_load=True, before_load_strict=True, **slow))
        status, answer = strict.ask("/v1/chat/completions", HELLO)
        self.assertEqual(status, 503)
        self.assertIn("before_load failed: it was ended", answer["error"]["message"])

    def test_saves_slots_but_not_over_stratas(self) -> None:
        (self.folder / "theirs.bin").write_text("Strata's")
        varve = self.start(strata(slot_save_path="."))
        chat(varve)
        statuses = [varve.ask("/slots/0?action=save", {"filename": name})[0] for name in ("ours.bin", "theirs.bin")]
        self.assertEqual(statuses, [200, 400])
        self.assertTrue((self.folder / "ours.bin").exists())
        self.assertEqual((self.folder / "theirs.bin").read_text(), "Strata's")
