"""The few designed weights that make a random network route and draft like the real model.

The residual is cut into fields. A token's embedding carries its successor's code (which the head
reads), the draft layer's guess at that code, and slowly varying signals (which the routers read).
Each layer's mixer writes a field of its own that only that layer's router reads, so routing is not
fully known one layer ahead.
"""

import numpy as np

import chain
from gguf_out import Array, encode, half_bytes, random_rows

WIDTH = 2560
CODE = 512
NEXT, GUESS = slice(0, CODE), slice(CODE, 2 * CODE)
SIGNALS = slice(1024, 1792)
RESIDUAL_RMS = 8.0  # keeps the quantised scales of the small writes within half precision

# (dimensions, time constant in tokens, share of router variance in most layers, in layer 0).
# Fitted to published routing figures: window unions, LRU hit rates and mass concentration.
BANDS = [
    (256, 0.0, 0.10, 0.55),
    (192, 3.0, 0.24, 0.12),
    (160, 40.0, 0.15, 0.08),
    (144, 3000.0, 0.28, 0.08),
    (16, np.inf, 0.13, 0.07),
]
MIXER_SHARE = 0.10
MIXER_FIELD = 16
ROUTER_RMS = 0.8
MATCH_LOGIT = 24.0


def mixer_field(layer: int) -> slice:
    start = SIGNALS.stop + MIXER_FIELD * (layer % 48)
    return slice(start, start + MIXER_FIELD)


def router(rng: np.random.Generator, layer: int, experts: int) -> Array:
    gain = np.full(WIDTH, 0.002, np.float32)
    start = SIGNALS.start
    for dims, _, usual, first in BANDS:
        gain[start : start + dims] = np.sqrt((usual if layer else first) / dims)
        start += dims
    gain[mixer_field(layer)] = np.sqrt(MIXER_SHARE / MIXER_FIELD)
    return rng.standard_normal((experts, WIDTH), np.float32) * gain * ROUTER_RMS


def draft_input(rng: np.random.Generator) -> Array:
    """`eh_proj`: puts the guess where the head looks and passes the routing signals through."""
    weight = rng.standard_normal((WIDTH, 2 * WIDTH), np.float32) * 0.0003
    weight[NEXT, GUESS] += 2 * np.eye(CODE, dtype=np.float32)
    weight[SIGNALS, SIGNALS] += np.eye(SIGNALS.stop - SIGNALS.start, dtype=np.float32)
    return weight * RESIDUAL_RMS


def _signals(rng: np.random.Generator) -> Array:
    bands = []
    for dims, time_constant, _, _ in BANDS:
        band = rng.standard_normal((chain.LENGTH, dims), np.float32)
        if time_constant:
            keep = np.exp(-1 / time_constant)
            band[1:] *= np.sqrt(1 - keep * keep)
            for position in range(1, chain.LENGTH):
                band[position] += keep * band[position - 1]
        bands.append(band)
    return np.hstack(bands)


class Lexicon:
    """Rows of the embedding and of the head."""

    def __init__(self) -> None:
        rng = np.random.default_rng(1)
        self.bits = rng.integers(0, 2, (chain.VOCAB, CODE), np.uint8)
        self.signals = _signals(rng)
        self.tokens = np.array([chain.token_at(p) for p in range(chain.LENGTH)])
        # A token that is not on the chain behaves like some word that is.
        self.positions = rng.integers(0, chain.LENGTH, chain.VOCAB)
        self.positions[self.tokens] = np.arange(chain.LENGTH)

    def _codes(self, positions: Array) -> Array:
        bits: Array = self.bits[self.tokens[positions % chain.LENGTH]]
        return bits.astype(np.float32) * 2 - 1

    def _guesses(self, rng: np.random.Generator, successors: Array) -> Array:
        """Four candidates from the same topic; the first is right as often as its confidence says (mean 0.75)."""
        count = len(successors)
        confidence = 0.3 + 0.7 * rng.beta(0.9, 0.5, count).clip(max=0.999)
        detours = (rng.integers(0, 60, (count, 4)) + [30, 90, 150, 210]) * rng.choice([-1, 1], (count, 4))
        place = np.where(rng.random(count) < confidence, 0, rng.integers(1, 4, count))
        detours[np.arange(count), place] = 0
        codes = self._codes(successors[:, None] + detours)
        match = np.ones((count, 4), np.float32)
        match[:, 1:] += (np.log((1 - confidence) / 3 / confidence) / MATCH_LOGIT)[:, None]
        overlap = codes @ codes.transpose(0, 2, 1) / CODE
        return (np.linalg.solve(overlap, match[..., None]) * codes).sum(axis=1) / 2

    def embedding_rows(self, rng: np.random.Generator, first: int, count: int) -> Array:
        positions = self.positions[first : first + count]
        rows = np.zeros((count, WIDTH), np.float32)
        rows[:, NEXT] = self._codes(positions + 1)
        rows[:, GUESS] = self._guesses(rng, positions + 1)
        rows[:, SIGNALS] = self.signals[positions]
        return encode(rows * RESIDUAL_RMS, "Q8_0")

    def head_rows(self, rng: np.random.Generator, first: int, count: int) -> Array:
        """Q6_K: the token's code in the first two blocks, faint noise in the rest."""
        rows = random_rows(rng, "Q6_K", WIDTH, np.full(count, 0.003, np.float32))
        # With zero low nibbles, a high pair of 1 or 3 is the weight -16 or +16.
        pairs = self.bits[first : first + count].reshape(count, 2, 2, 4, 32) * 2 + 1
        high = sum(pairs[:, :, :, j] << (2 * j) for j in range(4))
        rows[:, :2, :128] = 0
        rows[:, :2, 128:192] = np.reshape(high, (count, 2, 64))
        rows[:, :2, 192:208] = 32
        rows[:, :2, 208:] = half_bytes(np.array(MATCH_LOGIT / CODE / (16 * 32)))
        return rows
