"""The peer in training: `torch.nn.Transformer`, as a careful user would set it up.

Tied embeddings, dropout only where the paper has it, fused Adam, CUDA graphs where shapes are
fixed, and batches bucketed by length that wait on the device. It neither logs nor saves.
"""

import itertools
import math
import statistics
import time
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.speed import corpus, harness
from benchmarks.speed.works import SIZES

WINDOWS = 5
REPEATS = 20  # Buckets are as tight as in a corpus so many times larger.


class Model(nn.Module):
    def __init__(
        self, d_model: int, d_ff: int, num_heads: int, layers: int, vocab_size: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, d_model)
        nn.init.normal_(self.embedding.weight, std=d_model**-0.5)
        self.body = nn.Transformer(d_model, num_heads, layers, layers, d_ff, 0.1, batch_first=True)
        self.body.encoder.norm = self.body.decoder.norm = None
        for layer in *self.body.encoder.layers, *self.body.decoder.layers:
            layer.dropout = nn.Identity()
            for attention in layer.self_attn, getattr(layer, "multihead_attn", layer.self_attn):
                attention.dropout = 0.0
        angles = torch.arange(256)[:, None] / 10_000 ** (torch.arange(0, d_model, 2) / d_model)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        self.register_buffer("future", nn.Transformer.generate_square_subsequent_mask(256))
        self.dropout, self.scale = nn.Dropout(0.1), math.sqrt(d_model)

    def embed(self, tokens: Any) -> Any:
        return self.dropout(self.embedding(tokens) * self.scale + self.positions[: tokens.shape[1]])

    def forward(self, source: Any, target: Any, padded: bool) -> Any:
        padding, length = source == 0 if padded else None, target.shape[1]
        h = self.body(
            self.embed(source),
            self.embed(nn.functional.pad(target[:, :-1], (1, 0), value=1)),
            tgt_mask=self.future[:length, :length],
            tgt_is_causal=True,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        logits = (h @ self.embedding.weight.T).flatten(0, 1)
        return nn.functional.cross_entropy(
            logits, target.flatten(), ignore_index=0, label_smoothing=0.1
        )


def bucketed(size: str, lengths: str, tokens: int, count: int) -> list[list[Any]]:
    """Random batches of sentences of like length, each at most `tokens` with its padding."""
    rows = corpus.examples(corpus.config_for(size), lengths).train
    sizes = np.stack([np.diff(side.bounds) for side in rows.sides])
    order = np.tile(rows.plan.examples, REPEATS)
    order = order[np.lexsort((*sizes[:, order], sizes[:, order].max(0)))]
    batches: list[list[int]] = [[]]
    for i, longest in zip(order.tolist(), sizes[:, order].max(0).tolist(), strict=True):
        if (len(batches[-1]) + 1) * longest > tokens:
            batches.append([])
        batches[-1].append(i)

    def tensor(side: Any, batch: list[int]) -> Any:
        ids = [side.tokens[side.bounds[i] : side.bounds[i + 1]].astype(np.int64) for i in batch]
        return nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, ids)), batch_first=True)

    chosen = np.random.default_rng(0).permutation(len(batches) - 1)[:count]
    return [[tensor(side, batches[i]) for side in rows.sides] for i in chosen]


def measure(
    device: str,
    scratch: str,
    size: str,
    tokens: int,
    lengths: str,
    window: int,
    bfloat16: bool,
    compiled: bool = False,
) -> None:
    padded = lengths == "real"
    batches = bucketed(size, lengths, tokens, max(WINDOWS, window))
    feed = itertools.cycle([([x.to(device) for x in b], int((b[1] > 0).sum())) for b in batches])
    if not compiled:
        harness.wait_for_turn()
    began, model = time.perf_counter(), Model(**SIZES[size]).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, (0.9, 0.98), 1e-9, fused=True)
    mode = "reduce-overhead" if device == "cuda" and not padded else None
    forward = torch.compile(model, mode=mode, dynamic=padded) if compiled else model

    def run(steps: int) -> float:
        start, total = time.perf_counter(), 0
        for batch, real_tokens in itertools.islice(feed, steps):
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                loss = forward(*batch, padded)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            total += real_tokens
        assert math.isfinite(loss.item())  # Which also waits for the device.
        return total / (time.perf_counter() - start)

    run(1)
    compile_seconds = time.perf_counter() - began
    if compiled:
        torch.cuda.empty_cache()
        harness.wait_for_turn()
    run(max(2, window))
    harness.report(
        device,
        tokens_per_second=statistics.median(run(window) for _ in range(WINDOWS)),
        compile_seconds=compile_seconds if compiled else None,
        memory_gb=torch.cuda.max_memory_allocated() / 1e9 if device == "cuda" else None,
    )
