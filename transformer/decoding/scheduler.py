"""Divides sentences among searches: by their length, and on a CPU among its cores."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax
import numpy as np

from transformer import limits
from transformer.config.validation import require_within_limits
from transformer.data.text.packing import pad
from transformer.decoding import shapes
from transformer.decoding.continuous_batch import ContinuousBatch, Found, Outcomes, Request
from transformer.decoding.search import Search
from transformer.devices import current_device
from transformer.errors import TrainingFailed, explains_memory, require
from transformer.host_memory import host_memory
from transformer.models.transformer import Transformer
from transformer.threads import cores, with_jax_context


class Sizes(NamedTuple):
    lanes: int  # The most batches that are searched side by side.
    beams: int  # The most in a batch, over all its sentences.
    slots: int  # The most entries in its cache, which is what bounds the memory.
    refills: int  # New sentences enter whenever one part in so many of the batch is idle.


# A step's operations are too small to share well among cores, so each core has a batch of its own.
CPU = Sizes(lanes=min(8, cores()), beams=128, slots=2**13, refills=4)
ACCELERATOR = Sizes(lanes=1, beams=2048, slots=2**18, refills=4)
REMEDY = (
    "Lower the beam size (--beam-size, decode.beam_size), --n-best or --batch-size, or split long "
    "lines."
)


@dataclasses.dataclass(frozen=True)
class Scheduler:
    search: Search
    params: Sequence[Any]
    batch_size: int | None = None  # Sentences. None: by the device, and fewer when they are long.

    def __post_init__(self) -> None:
        size = self.batch_size or 1
        require(size >= 1, f"The batch size must be at least 1, not {size}.")
        limits.require_within("The batch size", size, limits.BATCH_SENTENCES)

    @explains_memory(lambda: REMEDY)
    def run(
        self, requests: Sequence[Request], advance: Callable[[], None] = lambda: None
    ) -> list[list[Found]]:
        """The results of each request, best first.

        Every step reads the whole cache, so a search gets room for the output that is likely, not
        for its limit. The rare one that needs more starts again in the next size.
        """
        needs = [max(len(r.source), min(r.limit, len(r.source) * 9 // 8 + 8)) for r in requests]
        groups = shapes.by_length(needs, few=self._most_rows(shapes.SHORTEST))
        self._check_limits(requests)
        for length, indices in groups.items():  # A refusal should come before any search.
            self._lanes_that_fit(shapes.rows_for(len(indices), self._most_rows(length)), length)
        results: dict[int, list[Found]] = {}
        while groups:
            length = min(groups)
            # Longest first, so that the last to finish are quick.
            indices = sorted(groups.pop(length), key=lambda i: (-len(requests[i].source), i))
            for outcomes in _side_by_side(self._lanes({i: requests[i] for i in indices}, length)):
                for i, found in outcomes.items():
                    if found is None:
                        groups.setdefault(2 * length, []).append(i)
                    else:
                        results[i] = found
                        advance()
        return [results[i] for i in range(len(requests))]

    def _check_limits(self, requests: Sequence[Request]) -> None:
        for source, limit, _ in requests:
            limits.require_searchable(self.search.strategy.beams, len(source))
            if limit > limits.INT32:  # A run of format version 1 is not held to the field's limit.
                require_within_limits({"decode.extra_length": limit - len(source)})

    @property
    def _sizes(self) -> Sizes:
        return CPU if current_device().platform == "cpu" else ACCELERATOR

    def _most_rows(self, length: int) -> int:
        if self.batch_size:
            return self.batch_size
        beams = min(self._sizes.beams, self._sizes.slots // length)
        rows = max(1, beams // self.search.strategy.beams)
        return current_device().rows_that_fit(rows, lambda: self._row_bytes(length))

    def _row_bytes(self, length: int) -> int:
        """The memory of one sentence in a search: above all, its keys and values."""
        inputs = pad([], 1, length), np.zeros(1, np.int32), np.zeros((1, 2), np.uint32)
        batch = Search.begin.eval_shape(self.search, self.params, *inputs, length)
        held = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(batch))
        # A step scores every token for every beam, and a Transformer's heads score every slot.
        model = self.search.stepper.models[0]
        heads = model.config.num_heads if isinstance(model, Transformer) else 0
        logits = self.search.strategy.beams * model.config.vocab_size
        return held + 4 * max(logits, heads * batch.beams.ancestors.size)

    def _lanes_that_fit(self, rows: int, length: int) -> int:
        """Returns how many such batches may run side by side, and refuses if not even one can."""
        beams = self.search.strategy.beams
        if rows * beams * length <= self._sizes.slots and beams <= CPU.beams:
            return self._sizes.lanes
        device, needed = current_device(), rows * self._row_bytes(length)
        room = host_memory() if device.platform == "cpu" else device.memory
        if room is None:
            return self._sizes.lanes
        if needed > room:
            raise TrainingFailed(
                f"Out of memory. Searching {rows:,} x {beams:,} beams of up to {length:,} tokens "
                f"needs at least {needed / 1e9:,.1f} GB, and there are {room / 1e9:,.1f} GB. "
                + REMEDY
            )
        return max(1, min(self._sizes.lanes, room // 3 // needed))

    def _lanes(self, requests: Mapping[int, Request], length: int) -> list[Iterator[Outcomes]]:
        """Each lane's share is fixed beforehand, so that no result depends on which is quicker."""
        most = self._most_rows(length)
        fitting = self._lanes_that_fit(shapes.rows_for(len(requests), most), length)
        count = 1 if self.batch_size else min(fitting, math.ceil(len(requests) / most))
        share = math.ceil(len(requests) / count)
        rows = shapes.rows_for(share, most)
        intake = rows if share <= rows else max(1, rows // self._sizes.refills)
        # A source is shorter than the room for its output, so it usually needs less.
        longest = max(len(request.source) for request in requests.values())
        width = length if longest > length * 3 // 4 else length * 3 // 4
        lane = ContinuousBatch(self.search, self.params, rows, intake, width, length)
        return [lane.run(dict(list(requests.items())[k::count])) for k in range(count)]


def _side_by_side(lanes: Sequence[Iterator[Outcomes]]) -> Iterator[Outcomes]:
    """Threads are given one turn at a time, so that Ctrl-C has only that to wait for."""
    if len(lanes) == 1:
        yield from lanes[0]
        return
    take_turn = with_jax_context(lambda lane: next(lane, None))
    with futures.ThreadPoolExecutor(len(lanes)) as pool:
        turns = {pool.submit(take_turn, lane): lane for lane in lanes}
        while turns:
            for turn in futures.wait(turns, return_when=futures.FIRST_COMPLETED).done:
                lane = turns.pop(turn)
                if (outcomes := turn.result()) is not None:
                    turns[pool.submit(take_turn, lane)] = lane
                    yield outcomes
