#!/usr/bin/env python3
"""Stands in for stable-diffusion.cpp. It notes how it was called in called.json, and its prompt may name a fault."""

import json
import os
import sys
import time
from pathlib import Path

words = sys.argv[1:]
flags = dict(zip(words, words[1:], strict=False))
prompt = flags["--prompt"]
call = {"id": os.getpid(), "words": words, "variables": dict(os.environ)}
Path("calling.json").write_text(json.dumps(call))
Path("calling.json").replace("called.json")

print("progress " * 100_000, flush=True)
while prompt == "wait" and not Path("go").exists():
    time.sleep(0.02)
if prompt == "fail":
    sys.exit(3)
output = Path(flags["--output"])
signature = b"" if prompt == "garbage" else b"\x89PNG\r\n\x1a\n"
for index in range(0 if prompt == "nothing" else int(flags["--batch-count"])):
    name = output.with_stem(f"{output.stem}_{index + 1}") if index else output
    name.write_bytes(signature + b"\0\xff%d" % (int(flags["--seed"]) + index))
