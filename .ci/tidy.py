"""Runs clang-tidy on the sources and tests, skipping each file that has passed before with the same inputs."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()
Entry = dict[str, str]  # of compile_commands.json


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tidy_version() -> str:
    return subprocess.check_output(["clang-tidy", "--version"], text=True).splitlines()[1]


def files_read(entry: Entry) -> list[Path]:
    """The source and all its headers, the libraries' too."""
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    rule = subprocess.check_output([*command, "-M"], cwd=entry["directory"], text=True)
    names = re.findall(r"(?:\\ |[^\s\\])+", rule.partition(":")[2])
    return [Path(entry["directory"], name.replace("\\ ", " ")) for name in names]


def cache_key(entry: Entry) -> str:
    """The same in every checkout."""
    configurations = [path for folder in Path(entry["file"]).parents if (path := folder / ".clang-tidy").exists()]
    files = [Path(__file__), *configurations, *files_read(entry)]
    inputs = [tidy_version(), entry["command"].replace(str(ROOT), ""), *map(digest, files)]
    return hashlib.sha256("\n".join(inputs).encode()).hexdigest()


def passes(entry: Entry, cache: Path) -> bool:
    marker = cache / cache_key(entry)
    if marker.exists():
        return True
    # A database of one entry, or a file that is compiled in several ways would be checked in each.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]), encoding="utf-8")
        command = ["clang-tidy", "--quiet", "-p", folder, entry["file"]]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    print(result.stdout if result.returncode else f"{Path(entry['file']).relative_to(ROOT)} is clean", flush=True)
    if result.returncode == 0:
        marker.touch()
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[Path("src"), Path("tests")])
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--cache", type=Path, default=Path("build/tidy"))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    database = json.loads((options.build / "compile_commands.json").read_text(encoding="utf-8"))
    entries = {
        entry["file"]: entry
        for entry in database
        if entry["file"].endswith(".cpp") and any(Path(entry["file"]).is_relative_to(ROOT / p) for p in options.paths)
    }
    options.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda entry: passes(entry, options.cache), entries.values()))
    print(f"clang-tidy: {results.count(True)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
