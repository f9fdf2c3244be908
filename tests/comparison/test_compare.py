import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from support import records

import levelwise as lw

pytest.importorskip("sklearn")
RNG = np.random.default_rng(0)
CITY = RNG.integers(30, size=600)
PRICE = RNG.normal(scale=2, size=30)[CITY] + RNG.normal(size=600)
TABLE = pa.table(
    {"id": [f"r{i}" for i in range(600)], "city": [f"c{c}" for c in CITY], "price": PRICE}
)


def test_a_scheme_that_suits_the_model_reaches_the_noise():
    rows = records(lw.compare(TABLE, "price", ["label", "onehot"]))
    linear = [row for row in rows if row["model"] == "linear"]
    assert [(row["method"], row["width"]) for row in linear] == [("onehot", 30), ("label", 1)]
    assert linear[0]["loss"] == pytest.approx(1, abs=0.2)
    assert linear[1]["loss"] == pytest.approx(PRICE.var(), rel=0.2)
    assert all(row["spread"] > 0 and row["metric"] == "squared error" for row in rows)


def test_held_out_groups_leave_nothing_to_learn():
    (linear, _) = records(lw.compare(TABLE, "price", "target", groups=CITY))
    assert linear["loss"] > 0.9 * PRICE.var()


def test_noise_classes_with_a_lone_row_and_missing_targets():
    y = [*RNG.choice(["a", "b"], 598), "lone", None]
    rows = records(lw.compare(TABLE, y, ["response"], max_rows=500))
    assert rows[0]["metric"] == "log loss"
    assert rows[0]["loss"] == pytest.approx(np.log(2), abs=0.06)


def test_the_command(cli, tmp_path):
    pyarrow.csv.write_csv(TABLE, tmp_path / "prices.csv")
    done = cli(
        "compare", tmp_path / "prices.csv", "--target", "PRICE", "--method", "count", "--json"
    )
    assert done.code == 0
    expected = records(lw.compare(TABLE, "price", ["count"]))
    assert [row["loss"] for row in json.loads(done.out)] == pytest.approx(
        [r["loss"] for r in expected]
    )
    assert cli("compare", tmp_path / "prices.csv", "--target", "price", "--method", "x").code == 2
