import numpy as np
import pytest
from numpy.testing import assert_array_equal

from levelwise.stats.quantiles import MOST_CELLS, merge_quantiles, summarise_quantiles

SHARES = np.linspace(0, 1, 41)
DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 4, n),
    "epoch seconds": lambda rng, n: 1.7e9 + rng.random(n) * 3600,
    "offset with outliers": lambda rng, n: np.r_[1e12 + rng.normal(size=n - 2), 0, -1e300],
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_small_table_is_exact(draw):
    x = draw(np.random.default_rng(0), MOST_CELLS)
    assert_array_equal(summarise_quantiles(x).at(SHARES), np.quantile(x, SHARES, method="lower"))


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_large_table_is_close_and_the_same_in_any_batches(draw):
    x = draw(np.random.default_rng(0), 100_000)
    whole = summarise_quantiles(x)
    found = whole.at(SHARES)
    assert len(whole.counts) <= MOST_CELLS
    assert np.isin(found, x).all()
    assert (found[0], found[-1]) == (whole.low, whole.high) == (x.min(), x.max())
    assert np.abs(np.searchsorted(np.sort(x), found) / len(x) - SHARES).max() < 0.002
    for rows in (x, np.sort(x)[::-1]):
        parts = [summarise_quantiles(part) for part in np.split(rows, [0, 10, 3000, 60_000])]
        merged = merge_quantiles([merge_quantiles(parts[:3]), *parts[3:]])
        for name, expected in vars(whole).items():
            assert_array_equal(getattr(merged, name), expected)


def test_what_is_not_finite_is_counted_apart():
    found = summarise_quantiles(np.array([np.nan, -np.inf, -0.0, 0.0, 2, np.inf, np.inf]))
    assert (found.n_finite, found.n_missing, found.n_infinite) == (3, 1, 3)
    assert found.counts.tolist() == [2, 1]
    nothing = merge_quantiles([summarise_quantiles(np.array([np.nan]))] * 2)
    assert nothing.n_missing == 2
    assert np.isnan([nothing.low, nothing.high, *nothing.at([0.5])]).all()
