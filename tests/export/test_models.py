import numpy as np
import pyarrow as pa
import pytest
from export.targets import assert_agrees

import levelwise as lw


def visits(n_rows, seed):
    """Curves by level and by pair, a surface, a code, a day's effect, and awkward numbers."""
    effects, rng = np.random.default_rng(0).normal(size=(3, 60)), np.random.default_rng(seed)
    shop, day, code = rng.integers([[12], [60], [40]], size=(3, n_rows))
    shift, (t, u) = rng.integers(2, size=n_rows), rng.uniform(-1, 1, (2, n_rows))
    y = (
        np.sin(3 * t + 2 * effects[0, 2 * shop + shift])
        + 2 * t * u
        + effects[1, day]
        + effects[2, code]
    )
    table = {
        "shop": np.char.add("s", shop.astype(str)),
        "shift": shift > 0,
        "day": pa.array((19_000 + 5 * day).astype("datetime64[D]"), mask=rng.random(n_rows) < 0.02),
        "code": code,
        "t": pa.array(t, mask=rng.random(n_rows) < 0.02),
        "u": u,
        "spent:total": rng.lognormal(0, 2, n_rows),
    }
    return pa.table(table).rename_columns({"code": "team"}), y + 0.2 * rng.normal(size=n_rows)


@pytest.mark.parametrize(("model", "n_classes"), [("linear", 0), ("trees", 3), ("embedding", 0)])
def test_every_model_exports_to_the_last_bit(target, model, n_classes):
    table, y = visits(4000, 1)
    encoder = lw.TableEncoder(model=model).fit(table, np.digitize(y, [-1, 1]) if n_classes else y)
    if model != "embedding":
        surfaces = encoder.state_.blocks[-1].surfaces
        assert {(own.by is None, len(own.axes)) for own in surfaces} >= {(False, 1), (True, 2)}
    odd = {"shop": ["new", None], "shift": [None, True], "day": [30_000, None], "team": [99, None]}
    odd |= {"t": [7.0, None], "u": [None, -1e9], "spent:total": [-5.0, None]}
    new = pa.concat_tables([visits(40, 2)[0], pa.Table.from_pydict(odd, table.schema)])
    assert_agrees(target, encoder, new)
