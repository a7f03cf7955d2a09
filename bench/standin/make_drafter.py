#!/usr/bin/env python3
"""Writes random weights in the shapes of DFlash2, for Flash-Next or the 27B. See README.md."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import chain
from gguf_out import Tensor, write
from make_model import matrix, vector

LAYERS, HEADS, KV_HEADS, HEAD, RANK, GROUP = 5, 32, 8, 128, 256, 16


@dataclass(frozen=True)
class Shape:
    width: int
    feed_forward: int
    rotary_base: float
    mask_token: int
    target_layers: list[int]
    trunk_layers: int


SHAPES = {
    "flash-next": Shape(2560, 7680, 1e4, 248_077, [6, 16, 26, 36, 46], 48),
    "27b": Shape(5120, 17408, 1e7, 248_070, [6, 20, 34, 48, 62], 64),
}


def tensors(shape: Shape, format_name: str) -> Iterator[Tensor]:
    width, hidden = shape.width, shape.feed_forward

    def weight(stem: str, columns: int, rows: int) -> Tensor:
        return matrix(f"{stem}.weight", [columns, rows], format_name)

    def norm(stem: str, size: int) -> Tensor:
        return vector(f"{stem}.weight", np.ones(size))

    yield from (weight("fc", len(shape.target_layers) * width, width), weight("selector_hidden", width, RANK))
    yield from (norm(stem, width) for stem in ("enc.output_norm", "output_norm"))
    yield from (weight(f"selector_{side}", RANK, chain.VOCAB) for side in ("predecessor", "successor"))
    for at in (f"blk.{layer}." for layer in range(LAYERS)):
        for half in (at + "attn", at + "ffn"):
            yield from (norm(half + "_norm", width), weight(half + "_conv_proj", width, 4 * width // GROUP))
            yield matrix(half + "_conv_base", [width, 2, 2], "F32", np.sqrt(width) / 2)
        yield from (weight(at + "attn_q", width, HEADS * HEAD), weight(at + "attn_output", HEADS * HEAD, width))
        yield from (weight(at + stem, width, KV_HEADS * HEAD) for stem in ("attn_k", "attn_v"))
        yield from (norm(at + stem, HEAD) for stem in ("attn_q_norm", "attn_k_norm"))
        yield from (weight(at + stem, width, hidden) for stem in ("ffn_gate", "ffn_up"))
        yield weight(at + "ffn_down", hidden, width)


def metadata(shape: Shape, trunk_layers: int) -> dict[str, Any]:
    targets = [max(1, layer * trunk_layers // shape.trunk_layers) for layer in shape.target_layers]
    keys = {
        "block_count": LAYERS,
        "embedding_length": shape.width,
        "feed_forward_length": shape.feed_forward,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.sliding_window": 2048,
        "rope.freq_base": shape.rotary_base,
        "block_size": 8,
        "target_layers": np.array(targets, np.int32),
        "conv_kernel_size": 2,
        "conv_group_size": GROUP,
        "selector_rank": RANK,
        "selector_top_k": 16,
    }
    return {
        "general.architecture": "dflash",
        "general.name": "DFlash2 stand-in (random weights)",
        "tokenizer.ggml.mask_token_id": shape.mask_token,
        **{f"dflash.{key}": value for key, value in keys.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--trunk", choices=SHAPES, required=True)
    parser.add_argument("--format", choices=["Q8_0", "Q4_0"], default="Q8_0")
    parser.add_argument("--layers", type=int, help="of the trunk, if it has fewer than the real one")
    args = parser.parse_args()
    shape = SHAPES[args.trunk]
    args.file.parent.mkdir(parents=True, exist_ok=True)
    write(args.file, metadata(shape, args.layers or shape.trunk_layers), list(tensors(shape, args.format)))


if __name__ == "__main__":
    main()
