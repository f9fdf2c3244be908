import numpy as np
import pyarrow as pa
import pytest
from export.targets import assert_agrees

import levelwise as lw

ENCODERS = {
    "quantiles": lw.OrdinalEncoder(["x"], bins=40),
    "edges": lw.OneHotEncoder(["x"], bins=[-9, 0.1, 1], min_count=30, unknown="error"),
    "one bin": lw.LabelEncoder(["x"], bins=[np.inf]),
    "pairs": lw.WoEEncoder(interactions=[("x", "n")]),
}


def fitted(encoder):
    rng = np.random.default_rng(0)
    x, n = [*rng.normal(size=199), None], rng.integers(100, size=200)
    return encoder.fit(pa.table({"x": x, "n": n}), rng.integers(2, size=200))


@pytest.mark.parametrize("type_", [pa.float64(), pa.float32()], ids=str)
@pytest.mark.parametrize("encoder", ENCODERS.values(), ids=ENCODERS)
def test_numbers_at_and_beside_each_edge_agree(quick_target, encoder, type_):
    edges = fitted(encoder).state_.levels["x"].bins.edges
    x = [*edges, *np.nextafter(edges, np.inf), *np.nextafter(edges, -np.inf), -1e30, 1e30, None]
    rows = pa.table({"x": pa.array(x, type_), "n": np.arange(len(x))})
    assert_agrees(quick_target, encoder, rows)


@pytest.mark.parametrize("encoder", ENCODERS.values(), ids=ENCODERS)
def test_the_self_test_finds_nothing(quick_engine, encoder):
    assert not quick_engine.self_test(fitted(encoder))
