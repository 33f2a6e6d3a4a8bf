"""Generates tokens from any model: a translator's from a source, or a decoder's after a prompt."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from transformer.decoding.continuous_batch import Hypothesis
from transformer.decoding.scheduler import REMEDY, Scheduler
from transformer.decoding.search import Request, Search
from transformer.errors import explains_memory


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
        for i, hypotheses in scheduler.run({i: requests[i] for i in groups.pop(length)}, length):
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
