import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transformer.data.rows import rows_of_step
from transformer.data.text.packing import pack, pad


def unpack(batch):
    """The examples of a batch, read back slot by slot."""
    examples = []
    for row in range(len(batch[0].tokens)):
        for segment in range(1, max(side.segments[row].max() for side in batch) + 1):
            masks = [side.segments[row] == segment for side in batch]
            for side, mask in zip(batch, masks, strict=True):
                assert side.positions[row, mask].tolist() == list(range(mask.sum()))
                assert np.ptp(np.flatnonzero(mask)) == mask.sum() - 1
            examples.append([s.tokens[row, m].tolist() for s, m in zip(batch, masks, strict=True)])
    return examples


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    sides=st.integers(1, 3),
    count=st.integers(0, 700),
    length=st.integers(1, 40),
    seed=st.integers(0, 99),
)
def test_an_epoch_holds_each_example_that_fits_exactly_once(sides, count, length, seed):
    rng = np.random.default_rng(seed)
    examples = [
        [rng.integers(0, 99, rng.integers(1, 20)).tolist() for _ in range(sides)]
        for _ in range(count)
    ]
    rows = pack([[example[side] for example in examples] for side in range(sides)], length)
    epoch = rows_of_step(len(rows), len(rows), seed, step=1) if len(rows) else []
    batch = rows.take([*epoch, -1])
    fitting = [example for example in examples if max(map(len, example)) <= length]
    assert sorted(unpack(batch)) == sorted(fitting)
    for side in batch:
        assert all(array.dtype == np.int32 and not array[-1].any() for array in side)
        assert not side.tokens[side.segments == 0].any()


@pytest.mark.parametrize(
    ("length", "shortest", "longest"), [(64, 5, 25), (1024, 5, 200), (64, 1, 64)]
)
def test_rows_are_nearly_full(length, shortest, longest):
    rng = np.random.default_rng(0)
    target = rng.integers(shortest, longest + 1, 12_000)
    source = (target + rng.integers(-3, 3, len(target))).clip(1, length)
    rows = pack([[[7] * n for n in side] for side in (source, target)], length)
    _, packed = rows.take(np.arange(len(rows)))
    assert np.count_nonzero(packed.tokens) == target.sum()
    assert np.mean(packed.segments > 0) > 0.95


def test_padding_keeps_one_sequence_a_row():
    packed = pad([[5, 6], [], [7]], rows=4, length=2)
    assert packed.tokens.tolist() == [[5, 6], [0, 0], [7, 0], [0, 0]]
    assert packed.segments.tolist() == [[1, 1], [0, 0], [1, 0], [0, 0]]
    assert packed.positions.tolist() == [[0, 1], [0, 0], [0, 0], [0, 0]]
    with pytest.raises(ValueError, match="do not fit"):
        pad([[5, 6, 7]], rows=1, length=2)
