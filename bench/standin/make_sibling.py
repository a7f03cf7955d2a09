#!/usr/bin/env python3
"""Writes random weights in the shapes of Qwen3.8-27B, Qwen3.6-35B-A3B or Flash-Next's image encoder. See README.md."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import chain
from gguf_out import Tensor, write
from make_model import matrix, tokenizer, vector


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    value_heads: int
    feed_forward: int  # of each expert, if there are any
    experts: int = 0

    @property
    def architecture(self) -> str:
        return "qwen35moe" if self.experts else "qwen35"


SHAPES = {"27b": Shape(64, 5120, 24, 4, 48, 17408), "35b": Shape(40, 2048, 16, 2, 32, 512, experts=256)}
# What a file called IQ4_XS keeps in other formats.
FORMATS = {"attn_qkv": "Q5_K", "attn_v": "Q5_K", "ffn_gate_inp": "F32", "ffn_gate_inp_shexp": "F32"}
WRITES = 0.3  # how much a block adds to the residual


def block(shape: Shape, layer: int, attends: bool) -> Iterator[Tensor]:
    at, width, hidden = f"blk.{layer}.", shape.width, shape.feed_forward

    def weight(role: str, sizes: list[int], gain: float = 1.0) -> Tensor:
        return matrix(f"{at}{role}.weight", sizes, FORMATS.get(role, "IQ4_XS"), gain)

    for role in ("attn_norm", "post_attention_norm"):
        yield vector(f"{at}{role}.weight", np.ones(width))
    if attends:
        yield weight("attn_q", [width, 512 * shape.heads])
        yield weight("attn_k", [width, 256 * shape.kv_heads])
        yield weight("attn_v", [width, 256 * shape.kv_heads])
        yield weight("attn_output", [256 * shape.heads, width], WRITES)
        yield vector(at + "attn_q_norm.weight", np.full(256, 3.0))
        yield vector(at + "attn_k_norm.weight", np.ones(256))
    else:
        values = 128 * shape.value_heads
        yield weight("attn_qkv", [width, 4096 + values])
        yield weight("attn_gate", [width, values])
        yield weight("ssm_beta", [width, shape.value_heads])
        yield weight("ssm_alpha", [width, shape.value_heads])
        yield weight("ssm_out", [values, width], WRITES)
        yield matrix(at + "ssm_conv1d.weight", [4, 4096 + values], "F32")
        yield vector(at + "ssm_dt.bias", np.full(shape.value_heads, -2.0))
        yield vector(at + "ssm_a", -np.geomspace(0.03, 150, shape.value_heads))
        yield vector(at + "ssm_norm.weight", np.ones(128))
    if shape.experts:
        yield weight("ffn_gate_inp", [width, shape.experts])
        yield weight("ffn_gate_inp_shexp", [width])
    for suffix, count in [("_exps", [shape.experts]), ("_shexp", [])] if shape.experts else [("", [])]:
        yield weight("ffn_gate" + suffix, [width, hidden, *count])
        yield weight("ffn_up" + suffix, [width, hidden, *count])
        yield weight("ffn_down" + suffix, [hidden, width, *count], WRITES)


def write_sibling(path: Path, shape: Shape, layers: int) -> None:
    tensors = [
        matrix("token_embd.weight", [shape.width, chain.VOCAB], "IQ4_XS", np.sqrt(shape.width)),
        matrix("output.weight", [shape.width, chain.VOCAB], "Q6_K"),
        vector("output_norm.weight", np.ones(shape.width)),
    ]
    for layer in range(layers):
        tensors += block(shape, layer, layer % 4 == 3)
    tensors += block(shape, layers, True)
    tensors.append(matrix(f"blk.{layers}.nextn.eh_proj.weight", [2 * shape.width, shape.width], "Q8_0"))
    for role in ("enorm", "hnorm", "shared_head_norm"):
        tensors.append(vector(f"blk.{layers}.nextn.{role}.weight", np.ones(shape.width)))

    keys: dict[str, Any] = {
        "block_count": layers + 1,
        "nextn_predict_layers": 1,
        "context_length": 262_144,
        "embedding_length": shape.width,
        "full_attention_interval": 4,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": 256,
        "attention.value_length": 256,
        "rope.dimension_count": 64,
        "rope.freq_base": 1e7,
        "rope.dimension_sections": np.array([11, 11, 10, 0], np.int32),
        "ssm.group_count": 16,
        "ssm.time_step_rank": shape.value_heads,
        "ssm.state_size": 128,
        "ssm.inner_size": 128 * shape.value_heads,
        "ssm.conv_kernel": 4,
    }
    if shape.experts:
        keys["expert_count"], keys["expert_used_count"] = shape.experts, 8
        keys["expert_feed_forward_length"] = keys["expert_shared_feed_forward_length"] = shape.feed_forward
    else:
        keys["feed_forward_length"] = shape.feed_forward
    general = {"general.architecture": shape.architecture, "general.name": "Sibling stand-in (random weights)"}
    write(path, general | {f"{shape.architecture}.{key}": value for key, value in keys.items()} | tokenizer(), tensors)


def write_encoder(path: Path, layers: int) -> None:
    width, hidden, merged, output = 1152, 4304, 4608, 2560

    def linear(name: str, inputs: int, outputs: int, gain: float = 1.0) -> list[Tensor]:
        return [matrix(f"{name}.weight", [inputs, outputs], "BF16", gain), matrix(f"{name}.bias", [outputs], "F32")]

    def norm(name: str) -> list[Tensor]:
        return [vector(f"{name}.weight", np.ones(width)), matrix(f"{name}.bias", [width], "F32")]

    tensors = [
        *(matrix(f"v.patch_embd.weight{frame}", [16, 16, 3, width], "F32", 0.1) for frame in ("", ".1")),
        matrix("v.patch_embd.bias", [width], "F32"),
        matrix("v.position_embd.weight", [width, 48 * 48], "F32", 10.0),
        *norm("v.post_ln"),
        *linear("mm.0", merged, merged),
        *linear("mm.2", merged, output),
    ]
    for at in (f"v.blk.{layer}." for layer in range(layers)):
        tensors += [*norm(at + "ln1"), *norm(at + "ln2")]
        tensors += [*linear(at + "attn_qkv", width, 3 * width, 1.5), *linear(at + "attn_out", width, width, WRITES)]
        tensors += [*linear(at + "ffn_up", width, hidden), *linear(at + "ffn_down", hidden, width, WRITES)]
    keys = {
        "block_count": layers,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "attention.head_count": 16,
        "attention.layer_norm_epsilon": 1e-6,
        "patch_size": 16,
        "spatial_merge_size": 2,
        "image_size": 768,
        "projection_dim": output,
        "image_mean": np.full(3, 0.5, np.float32),
        "image_std": np.full(3, 0.5, np.float32),
    }
    general = {"general.architecture": "clip", "clip.projector_type": "qwen3vl_merger", "clip.has_vision_encoder": True}
    write(path, general | {f"clip.vision.{key}": value for key, value in keys.items()}, tensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=[*SHAPES, "encoder"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--layers", type=int, help="default: as many as the real one has")
    args = parser.parse_args()
    args.file.parent.mkdir(parents=True, exist_ok=True)
    if args.kind == "encoder":
        write_encoder(args.file, args.layers or 27)
    else:
        write_sibling(args.file, SHAPES[args.kind], args.layers or SHAPES[args.kind].layers)


if __name__ == "__main__":
    main()
