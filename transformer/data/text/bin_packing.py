"""Which examples share a row: bin packing with a bin for each side, in linear time."""

import numpy as np
from jaxtyping import Int

WINDOW = 512  # Examples on offer to a row.
MAX_LANES = 128  # Rows that are filled side by side, so that NumPy has work to do at each turn.
ROWS_A_LANE = 500  # The fewest rows in a lane, since each leaves its last rows part empty.


def fit(lengths: Int[np.ndarray, "sides examples"], length: int) -> Int[np.ndarray, " examples"]:
    """Returns a row number for each example, none of which may be longer than a row.

    Each lane looks at a window on the shuffled examples. It starts a row with the longest, works
    out how many more of average length would fill it, and takes the one nearest to an equal share
    of the room on every side, until none fits. So rows mix lengths, and the sides fill together.
    """
    count = lengths.shape[1]
    totals = lengths.sum(axis=1, dtype=np.int64)
    fullest = int(totals.argmax())
    lanes = np.arange(np.clip(totals[fullest] // length // ROWS_A_LANE, 1, MAX_LANES))

    # The queue ends in an example that fits nowhere, which fills the windows as they run dry.
    queue = np.append(np.random.RandomState(0).permutation(count), count)
    dtype = np.int16 if len(lengths) * (length + 2) < 1 << 15 else np.int32
    lengths = np.pad(lengths.astype(dtype), ((0, 0), (0, 1)), constant_values=length + 1)
    drawn = len(lanes) * WINDOW
    window = queue.take(np.arange(drawn), mode="clip").reshape(WINDOW, -1).T.copy()
    offered = np.ascontiguousarray(lengths[:, window])

    rows, placed = np.empty(count, np.int64), 0
    room, row = np.full((len(lengths), len(lanes)), -1, dtype), np.zeros_like(lanes)
    while placed < count:
        fits = np.logical_and.reduce(offered <= room[:, :, None])
        full = ~fits.any(axis=1)
        room[:, full], row[full] = length, row[full] + 1
        fits[full] = window[full] < count

        average = offered[fullest].sum(axis=1) // WINDOW + 1
        shares = np.where(full, 1, np.maximum(1, (room[fullest] + average // 3) // average))
        ideal = (room // shares).astype(dtype)
        distance = np.abs(offered - ideal[:, :, None]).sum(axis=0, dtype=dtype)
        choice = np.where(fits, distance, np.iinfo(dtype).max).argmin(axis=1)

        lane = lanes[fits[lanes, choice]]
        slot = choice[lane]
        rows[window[lane, slot]] = row[lane] * len(lanes) + lane
        room[:, lane] -= offered[:, lane, slot]
        window[lane, slot] = queue.take(drawn + placed + np.arange(len(lane)), mode="clip")
        offered[:, lane, slot] = lengths[:, window[lane, slot]]
        placed += len(lane)
    return np.unique(rows, return_inverse=True)[1]
