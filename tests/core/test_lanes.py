import numba
import numpy as np
import pytest

from spixgraph.core.lanes import WIDTH, add_product, load, splat, total


def test_bounds_checks_cover_the_whole_vector():
    @numba.njit(boundscheck=True)
    def twice_the_squares(values, offset):
        vector = load(values, offset)
        return total(add_product(add_product(splat(0.0), vector, vector), vector, vector))

    assert twice_the_squares(np.full(WIDTH + 1, 3.0), 1) == 18 * WIDTH
    with pytest.raises(IndexError):
        twice_the_squares(np.ones(WIDTH + 1), 2)
