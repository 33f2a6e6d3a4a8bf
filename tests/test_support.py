"""The comparison that other tests rely on must be able to fail."""

import numpy as np
import pytest

from tests.support import assert_trees_close


@pytest.mark.parametrize(
    ("a", "b"),
    [([np.nan], [np.nan]), ([1.0], [1.1]), ([np.ones(3)], [1.0]), ({}, {})],
    ids=["not a number", "far apart", "other shapes", "empty"],
)
def test_trees_are_not_close(a, b):
    with pytest.raises(AssertionError):
        assert_trees_close(a, b, atol=0.01)
