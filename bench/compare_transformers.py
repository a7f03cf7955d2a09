"""Compares a running `varve serve FOLDER` with transformers in FP32 on the same Hugging Face folder.

    python3 bench/compare_transformers.py FOLDER [--url URL]      # needs torch and transformers

transformers continues a prompt greedily, and the server is asked for the likeliest tokens at each step. The first step
tests how it reads a prompt, and the others how it decodes.
"""

import argparse
import json
import statistics
import sys
import urllib.error
import urllib.request
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = (
    "The lighthouse on the northern cape was built in 1874, after three ships were lost there in a single winter. "
    "Its keeper climbed 112 steps each evening to light the lamp, and wrote down the weather, the passing vessels and "
    "the oil that he had used. Historians value these records because"
)
STEPS = 32
RANKS = 5
TOLERANCE = 0.02  # of the median step, as for the F16 fixtures


def served_step(url: str, tokens: list[int]) -> tuple[str, list[float]]:
    """The next token's text, and the highest log-probabilities."""
    body = {"prompt": tokens, "max_tokens": 1, "temperature": 0, "logprobs": RANKS}
    request = urllib.request.Request(
        f"{url}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request, timeout=600) as response:
            logprobs = json.load(response)["choices"][0]["logprobs"]
    except urllib.error.URLError as error:
        sys.exit(f"{url}: {error}. Start `varve serve` on the same folder, and wait until it is ready.")
    return logprobs["tokens"][0], sorted(logprobs["top_logprobs"][0].values(), reverse=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")

    tokenizer = AutoTokenizer.from_pretrained(options.folder)
    model = AutoModelForCausalLM.from_pretrained(options.folder, dtype=torch.float32)
    tokens: list[int] = tokenizer.encode(PROMPT, add_special_tokens=False)
    prompt_length = len(tokens)
    errors: list[float] = []
    matches = 0
    for _ in range(STEPS):
        text, logprobs = served_step(options.url, tokens)
        with torch.no_grad():
            expected = model(torch.tensor([tokens])).logits[0, -1].log_softmax(-1).topk(RANKS)
        errors.append(max(abs(got - exact) for got, exact in zip(logprobs, expected.values.tolist(), strict=False)))
        tokens.append(int(expected.indices[0]))
        matches += text == tokenizer.decode(tokens[-1:])

    median = statistics.median(errors)
    print(f"After {prompt_length} tokens: {tokenizer.decode(tokens[prompt_length:])!r}")
    print(f"The same token at {matches} of {STEPS} steps")
    print(
        f"Largest difference among the {RANKS} highest log-probabilities: median {median:.2g}, worst {max(errors):.2g}"
    )
    return 0 if matches == STEPS and median <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
