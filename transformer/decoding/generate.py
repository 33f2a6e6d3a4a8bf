"""Generates tokens from any model: a translator's from a source, or a decoder's after a prompt.

Requests are divided among batches by their length, and on a CPU among its cores.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax

from transformer import limits
from transformer.config.validation import require_within_limits
from transformer.decoding import shapes
from transformer.decoding.continuous_batch import ContinuousBatch, Hypothesis, Outcomes, as_arrays
from transformer.decoding.search import Request, Search
from transformer.devices import current_device, with_jax_context
from transformer.errors import explains_memory, require, require_memory
from transformer.machine import cores, host_memory
from transformer.models.transformer import DecoderOnly, Transformer


class Sizes(NamedTuple):
    """The most that a device takes at once."""

    threads: int  # Each searches a batch of its own.
    beams: int  # This counts over all of a batch's rows.
    slots: int  # These are the entries of a batch's cache, which bound its memory.


# A step's operations are too small to share well among cores, so each core has a batch of its own.
CPU = Sizes(threads=min(8, cores()), beams=128, slots=2**13)
ACCELERATOR = Sizes(threads=1, beams=2048, slots=2**18)
REFILLS = 4  # New requests enter whenever one part in so many of the batch is idle.
REMEDY = (
    "Lower the beam size (--beam-size, decode.beam_size), --n-best or --batch-size, or split long "
    "lines."
)


@explains_memory(lambda: REMEDY)
def generate(
    search: Search,
    params: Sequence[Any],
    requests: Sequence[Request],
    batch_size: int | None = None,
    on_done: Callable[[], None] | None = None,
) -> list[list[Hypothesis]]:
    """Returns each request's hypotheses, best first, or none where the model's output is NaN.

    `params` has the weights of each of the search's models. Requests of any lengths share batches,
    and none affects another's result. `on_done` is called as each one finishes.
    """
    scheduler = Scheduler(search, params, batch_size)
    groups = scheduler.group(requests)
    results: dict[int, list[Hypothesis]] = {}
    while groups:
        length = min(groups)
        indices = groups.pop(length)
        batch, count = scheduler.plan([requests[i] for i in indices], length)
        # The longest go first, so that the last to finish are quick. Each thread's share is fixed
        # beforehand, so that no result depends on which is quicker.
        indices.sort(key=lambda i: (-len(requests[i].tokens), i))
        shares = [batch.run(requests, indices[k::count]) for k in range(count)]
        for i, hypotheses in itertools.chain.from_iterable(_side_by_side(shares)):
            if hypotheses is None:  # The rare output that needs more room starts again.
                groups.setdefault(2 * length, []).append(i)
                continue
            results[i] = hypotheses
            if on_done:
                on_done()
    return [results[i] for i in range(len(requests))]


def stream(search: Search, params: Sequence[Any], request: Request) -> Iterator[int]:
    """Yields the tokens that `generate` would return, as they are drawn. It takes one beam."""
    batch, _ = Scheduler(search, params).plan([request], max(len(request.tokens), request.limit))
    return batch.stream(request)


@dataclasses.dataclass
class Scheduler:
    search: Search
    params: Sequence[Any]
    batch_size: int | None = None  # By default the device and the requests' length decide it.

    def __post_init__(self) -> None:
        self.sizes = CPU if current_device().platform == "cpu" else ACCELERATOR
        size = self.batch_size or 1
        require(size >= 1, f"The batch size must be at least 1, not {size}.")
        limits.require_within("The batch size", size, limits.BATCH_SENTENCES)

    def group(self, requests: Sequence[Request]) -> dict[int, list[int]]:
        """Returns the requests' indices by the steps that they get room for, or refuses them."""
        for tokens, limit, *_ in requests:
            if self.search.strategy.beams > 1:
                limits.require_searchable(self.search.strategy.beams, len(tokens))
            if limit > limits.INT32:  # A run of format version 1 is not held to the field's limit.
                require_within_limits({"decode.extra_length": limit - len(tokens)})
        needs = [self._likely_steps(request) for request in requests]
        groups = shapes.by_length(needs, few=self._most_rows(shapes.SHORTEST))
        for length, indices in groups.items():  # A refusal should come before any search.
            self.plan([requests[i] for i in indices], length)
        return groups

    def plan(self, requests: Sequence[Request], length: int) -> tuple[ContinuousBatch, int]:
        """Returns the batch for a group of requests, and how many of it to run side by side."""
        longest = max(len(request.tokens) for request in requests)
        prompt_steps = self._prompt_steps(longest)
        if self.search.stepper.continues_prompt:
            length = prompt_steps + max(request.limit for request in requests)
        length = shapes.length_for(length)
        most = self._most_rows(length)
        fitting = self._batches_that_fit(shapes.rows_for(len(requests), most), length)
        count = 1 if self.batch_size else min(fitting, math.ceil(len(requests) / most))
        share = math.ceil(len(requests) / count)
        rows = shapes.rows_for(share, most)
        intake = rows if share <= rows else max(1, rows // REFILLS)
        if self.search.stepper.continues_prompt:
            width = min(shapes.length_for(longest), length * self.search.strategy.beams)
        else:  # A source is shorter than the room for its output, so it usually needs less.
            width = length if longest > length * 3 // 4 else length * 3 // 4
        batch = ContinuousBatch(self.search, self.params, rows, intake, width, length, prompt_steps)
        return batch, count

    def _likely_steps(self, request: Request) -> int:
        """Returns the room that an output is likely to need. Every step reads the whole cache."""
        if self.search.stepper.continues_prompt:
            return self._prompt_steps(len(request.tokens)) + request.limit
        return max(len(request.tokens), min(request.limit, len(request.tokens) * 9 // 8 + 8))

    def _prompt_steps(self, tokens: int) -> int:
        """Returns how many steps' slots a prompt's prefill takes. A step has one slot a beam."""
        prefilled = tokens - 1 if self.search.stepper.continues_prompt else 0
        return math.ceil(prefilled / self.search.strategy.beams)

    def _most_rows(self, length: int) -> int:
        if self.batch_size:
            return self.batch_size
        beams = min(self.sizes.beams, self.sizes.slots // length)
        rows = max(1, beams // self.search.strategy.beams)
        return current_device().rows_that_fit(rows, lambda: self._row_bytes(length))

    def _row_bytes(self, length: int) -> int:
        """Returns the memory of one row of a search, which is above all its keys and values."""
        inputs = as_arrays([Request([0], 1)], 1, length)
        state = Search.begin.eval_shape(self.search, self.params, inputs, length)
        stored = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(state))
        # A step scores every token for every beam, and a Transformer's heads score every slot for
        # every beam, or in a prefill for every token of the prompt.
        model, beams = self.search.stepper.models[0], self.search.strategy.beams
        heads = model.config.num_heads if isinstance(model, Transformer | DecoderOnly) else 0
        queries = length if self.search.stepper.continues_prompt else beams
        return stored + 4 * beams * max(model.config.vocab_size, heads * queries * length)

    def _batches_that_fit(self, rows: int, length: int) -> int:
        """Returns how many such batches may run side by side, and refuses if not even one can."""
        beams = self.search.strategy.beams
        if rows * beams * length <= self.sizes.slots and beams <= CPU.beams:
            return self.sizes.threads
        device = current_device()
        needed = rows * self._row_bytes(length)
        room = host_memory() if device.platform == "cpu" else device.memory
        if room is None:
            return self.sizes.threads
        work = f"Searching {rows:,} x {beams:,} beams of up to {length:,} tokens"
        require_memory(work, needed, room, REMEDY)
        return max(1, min(self.sizes.threads, room // 3 // needed))


def _side_by_side(batches: Sequence[Iterator[Outcomes]]) -> Iterator[Outcomes]:
    """Runs each batch in a thread, one turn at a time, so that Ctrl-C has little to wait for."""
    if len(batches) == 1:
        yield from batches[0]
        return
    take_turn = with_jax_context(lambda batch: next(batch, None))
    with futures.ThreadPoolExecutor(len(batches)) as pool:
        turns = {pool.submit(take_turn, batch): batch for batch in batches}
        while turns:
            for turn in futures.wait(turns, return_when=futures.FIRST_COMPLETED).done:
                batch = turns.pop(turn)
                if (outcomes := turn.result()) is not None:
                    turns[pool.submit(take_turn, batch)] = batch
                    yield outcomes
