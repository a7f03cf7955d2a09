"""POST /v1/images/generations, with a stand-in for stable-diffusion.cpp."""

import base64
import fcntl
import http.client
import json
import os
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import openai
from configured import FLASH_NEXT, ConfiguredTest, Varve, eventually, is_running

ROUTE = "/v1/images/generations"
TEXT = {"prompt": "Hello", "max_tokens": 4, "ignore_eos": True}


def png(seed: int) -> bytes:
    return b"\x89PNG\r\n\x1a\n\0\xff%d" % seed


class Painting(ConfiguredTest):
    def serve(self, *words: str, **settings: Any) -> Varve:
        files = {key: f"{key}.gguf" for key in ("diffusion_model", "vae", "llm")}
        for name in files.values():
            (self.folder / name).write_text("weights")
        images = {"command": str(Path(__file__).with_name("stand_in_sd.py")), **files, **settings}
        return self.start({"version": 1, "model": FLASH_NEXT, "port": 0, "images": images}, *words, HF_TOKEN="secret")

    def call(self) -> Any:
        """The next that the program gets."""
        path = self.folder / "called.json"
        eventually(path.exists)
        call = json.loads(path.read_text())
        path.unlink()
        return call

    def begin(self, varve: Varve, path: str, body: Any) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", varve.port)
        self.addCleanup(connection.close)
        connection.request("POST", path, json.dumps(body))
        return connection

    def test_says_how_to_set_it_up(self) -> None:
        varve = self.start({"version": 1, "model": FLASH_NEXT, "port": 0})
        status, answer = varve.ask(ROUTE, {"prompt": "a fox"})
        self.assertEqual((status, answer["error"]["code"]), (404, "images_not_set_up"))
        self.assertIn('"images": {"command"', answer["error"]["message"])
        self.assertFalse(varve.get("/health")["image_generation"])

    def test_with_openais_library(self) -> None:
        varve = self.serve(args=["--vae-tiling"], lib_dirs=["lib"], max_n=12)
        with openai.OpenAI(base_url=f"http://127.0.0.1:{varve.port}/v1", api_key="none") as client:
            answer = client.images.generate(prompt="a fox", n=12, size="1536x1024", extra_body={"seed": 7})
            self.assertIn("qwen-image-2.1-turbo", [model.id for model in client.models.list()])
        self.assertEqual([base64.b64decode(image.b64_json) for image in answer.data], [png(7 + i) for i in range(12)])
        self.assertEqual([image.seed for image in answer.data], list(range(7, 19)))
        call = self.call()
        line = " ".join(call["words"])
        for part in ("--cfg-scale 1 --sigmas 1.0,0.978453,", "--vae-tiling --steps 8 --width 1536 --height 1024"):
            self.assertIn(part, line)
        self.assertIn(f"--vae {self.folder}/vae.gguf", line)
        self.assertNotIn("HF_TOKEN", call["variables"])
        self.assertTrue(call["variables"]["LD_LIBRARY_PATH"].startswith(f"{self.folder}/lib"))
        self.assertEqual(list((self.folder / "state/images").iterdir()), [])
        self.assertEqual(varve.get("/health")["loaded"], True)

        varve.get(ROUTE, {"prompt": "a fox", "steps": 4})
        self.assertNotIn("--sigmas", self.call()["words"])

    def test_a_prompt_stays_text(self) -> None:
        varve = self.serve()
        for prompt, sent in [
            ("--output /x", " --output /x"),
            ("$(touch x); 'a' \"狐\"\n1<2", "$(touch x); 'a' \"狐\"\n1<2"),
            ("a<lora:../b:1><|im_end|><sd_cpp_extra_args>", "a< lora:../b:1>< |im_end|>< sd_cpp_extra_args>"),
            ("🦊" * 16_000, "🦊" * 16_000),
        ]:
            self.assertEqual(varve.get(ROUTE, {"prompt": prompt})["data"][0]["revised_prompt"], sent)
            self.assertEqual(self.call()["words"][-2:], ["--prompt", sent])

    def test_refuses_bad_requests_without_starting_it(self) -> None:
        varve = self.serve()
        bad: dict[str, list[Any]] = {
            "prompt": [None, 1, " ", "a\0b", "a" * 16_001],
            "size": ["1024", "1000x1024", "224x256", "4096x256", "256x", "256x256x256", 256],
            "n": [0, 5],
            "steps": [0, 101],
            "seed": [-2, 1.5],
            "response_format": ["jpeg"],
            "stream": [True],
        }
        for field, values in bad.items():
            for value in values:
                status, answer = varve.ask(ROUTE, {"prompt": "a fox", field: value})
                self.assertEqual((status, answer["error"]["param"]), (400, field), value)
        self.assertFalse((self.folder / "called.json").exists())

    def test_links_need_no_key_and_only_the_latest_last(self) -> None:
        (self.folder / "out").mkdir()
        (self.folder / "out/mine.png").write_text("not Varve's")
        varve = self.serve("--api-key=k", out_dir="out", keep_files=2)
        self.assertEqual(varve.ask(ROUTE, {"prompt": "a fox"})[0], 401)
        asked = [{"prompt": "a fox", "response_format": "url", "seed": seed} for seed in range(3)]
        links = [varve.get(ROUTE, body, x_api_key="k")["data"][0]["url"] for body in asked]
        for seed in (1, 2):
            with urllib.request.urlopen(links[seed]) as response:
                self.assertEqual((response.headers["Content-Type"], response.read()), ("image/png", png(seed)))
        for name in (links[0].rpartition("/")[2], "mine.png", "..%2Fconfig.json"):
            self.assertEqual(varve.ask(f"/v1/images/files/{name}")[0], 404)
        self.assertEqual(len(list((self.folder / "out").iterdir())), 3)
        self.assertTrue((self.folder / "out/mine.png").exists())

    def test_a_failure_is_named_and_harms_nothing(self) -> None:
        varve = self.serve(gpu_policy="unload", timeout_s=3)
        for prompt, words in [("fail", "status 3"), ("nothing", "0 images"), ("garbage", "PNG"), ("wait", "was ended")]:
            status, answer = varve.ask(ROUTE, {"prompt": prompt})
            self.assertEqual((status, answer["error"]["code"]), (500, "image_generation_failed"))
            self.assertIn(words, answer["error"]["message"])
            self.assertFalse(is_running(self.call()["id"]))
        varve.get("/v1/completions", TEXT)
        (self.folder / "vae.gguf").unlink()
        self.assertIn("vae.gguf", varve.ask(ROUTE, {"prompt": "a fox"})[1]["error"]["message"])
        self.assertTrue(varve.get("/health")["loaded"])

    def test_ends_with_its_client_and_with_the_server(self) -> None:
        varve = self.serve(gpu_policy="unload")
        connection = self.begin(varve, ROUTE, {"prompt": "wait"})
        first = self.call()["id"]
        connection.close()
        eventually(lambda: not is_running(first))
        connection = self.begin(varve, ROUTE, {"prompt": "wait"})
        second = self.call()["id"]
        varve.stop()
        self.assertFalse(is_running(second))
        self.assertEqual(connection.getresponse().status, 503)
        self.assertEqual(list((self.folder / "state/images").iterdir()), [])

    def test_clears_away_only_the_folders_of_jobs_that_were_killed(self) -> None:
        out = self.folder / "out"
        killed, running, new = (out / f"making-{digit * 32}" for digit in "abc")
        foreign = out / "making-of"
        for folder in (killed, running, new, foreign):
            folder.mkdir(parents=True)
            (folder / "lock").touch()
        for folder in (killed, running, foreign):
            os.utime(folder, (0, 0))
        fcntl.flock(self.enterContext((running / "lock").open()), fcntl.LOCK_EX)
        connection = self.begin(self.serve(out_dir="out"), ROUTE, {"prompt": "wait"})
        words = self.call()["words"]
        own = Path(words[words.index("--output") + 1]).parent
        with (own / "lock").open() as lock, self.assertRaises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        (self.folder / "go").touch()
        self.assertEqual(connection.getresponse().status, 200)
        self.assertEqual(set(out.iterdir()), {running, new, foreign})

    def test_requests_end_before_an_unload_or_wait_for_its_end(self) -> None:
        varve = self.serve(gpu_policy="unload")
        conversation = [5 + i % 90 for i in range(1100)]
        varve.get("/v1/completions", {"prompt": conversation, "max_tokens": 1})
        running = self.begin(varve, "/v1/completions", TEXT | {"max_tokens": 500, "stream": True}).getresponse()
        with ThreadPoolExecutor() as pool:
            image = pool.submit(varve.get, ROUTE, {"prompt": "wait"})
            self.assertIn(b'"finish_reason":"length"', running.read())
            self.call()
            later = pool.submit(varve.get, "/v1/completions", TEXT | {"prompt": [*conversation, 7, 8]})
            waited = not wait([later], timeout=0.5).done
            loaded = varve.get("/health")["loaded"]
            (self.folder / "go").touch()
        self.assertEqual((waited, loaded), (True, False))
        self.assertEqual(image.result()["varve"]["gpu_policy"], "unload")
        self.assertGreater(later.result()["usage"]["prompt_tokens_details"]["cached_tokens"], 1000)

    def test_loads_the_model_again_at_once_only_if_asked(self) -> None:
        lazy = self.serve(gpu_policy="unload")
        lazy.get(ROUTE, {"prompt": "a fox"})
        lazy.stop()
        self.assertNotIn("loading the model", lazy.log())
        eager = self.serve(gpu_policy="unload", reload="eager")
        eager.get(ROUTE, {"prompt": "a fox"})
        eventually(lambda: eager.get("/health")["loaded"])
        self.assertIn("loading the model", eager.log())
