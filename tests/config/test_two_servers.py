"""Two servers of one user on one machine."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from configured import FLASH_NEXT, PROGRAM, ConfiguredTest, Varve, eventually


def places_of(varve: Varve) -> set[frozenset[int]]:
    """Where those of its threads may run that may not run everywhere."""
    places = set()
    for thread in Path(f"/proc/{varve.process.pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            places.add(frozenset(os.sched_getaffinity(int(thread.name))))
    return places - {frozenset(os.sched_getaffinity(0))}


class TwoServers(ConfiguredTest):
    def serve(self, name: str) -> Varve:
        (self.folder / name).mkdir()
        config = {"version": 1, "model": FLASH_NEXT, "port": 0}
        varve = Varve(self.folder / name, config, XDG_STATE_HOME=str(self.folder))
        self.addCleanup(varve.stop)
        return varve

    def test_keep_to_cores_of_their_own_while_both_work(self) -> None:
        first, second = self.serve("first"), self.serve("second")
        if (
            json.loads(subprocess.check_output([PROGRAM, "plan", FLASH_NEXT, "--device=cpu", "--json"]))["machine"][
                "cores"
            ]
            < 2
        ):
            self.skipTest("there is only one core")

        def places_after_work(*servers: Varve) -> list[set[frozenset[int]]]:
            for varve in servers:
                varve.get("/v1/completions", {"prompt": "Hello", "max_tokens": 4})
            return [places_of(varve) for varve in servers]

        self.assertEqual(places_after_work(first), [set()])
        eventually(lambda: all(places_after_work(first, second)))
        ours, theirs = (set().union(*places_of(varve)) for varve in (first, second))
        self.assertEqual(ours & theirs, set())
        eventually(lambda: not any(places_after_work(first)))
