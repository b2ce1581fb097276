import numpy as np

from itemlab.core.jit import Array1D, kernel
from itemlab.core.lanes import LANES, in_lanes, lane_sum, load, prefetch, repeat, store, whole_lanes


@kernel
def combine(x: Array1D[np.float32], out: Array1D[np.float32]) -> float:
    prefetch(x, 10**9)
    store(out, 1, load(x, 3) * repeat(2) - load(x, 0) + repeat(0.5))
    return lane_sum(load(x, len(x) - 2))


def test_lanes_work_as_numpy_does_and_touch_nothing_else():
    x, out = in_lanes(np.random.default_rng(0).integers(-50, 50, LANES + 3)), np.full(LANES + 2, 7, np.float32)
    assert combine(x, out) == x[-2:].sum()
    assert out.tolist() == [7, *(2 * x[3:] - x[:LANES] + 0.5), 7]
    assert whole_lanes(np.array([0, 1, LANES, LANES + 1])).tolist() == [0, LANES, LANES, 2 * LANES]
