"""Drift in the columns that have no levels."""

import numpy as np
import pytest

import levelwise as lw

pd = pytest.importorskip("pandas")


def sales(seed, n=20_000):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "price": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
            "flag": 1 * (rng.random(n) < 0.05),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(28, size=n) + 28 * seed, "D"),
            "note": [f"order {number}" for number in rng.integers(10**6, size=n)],
        }
    )


@pytest.fixture(params=["hashing", "similarity", "text"])
def drift(request, tmp_path):
    lw.TableEncoder(methods={"note": request.param}).fit(sales(0)).save(tmp_path / "encoder.json")
    return lambda table: lw.load(tmp_path / "encoder.json").drift(table).set_index("column")


def test_a_later_month_like_the_first_has_not_moved(drift):
    found = drift(sales(1))
    assert found.by.to_dict() == {
        "price": "deciles",
        "flag": "deciles",
        "day": "weekday",
        "note": "length",
    }
    assert (found.psi < 0.01).all()
    assert found.missing_in_training["price"] == sales(0).price.isna().mean()
    assert found.outside["day"] == 1


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("price", lambda own: 2 * own),
        ("price", lambda own: np.nan * own),
        ("flag", lambda own: 100 * own),
        ("day", lambda own: own.where(own.index % 2 == 0)),
        ("day", lambda own: pd.Timestamp("1970-01-01")),
        ("note", lambda own: own.str[:8]),
    ],
)
def test_a_column_that_doubles_or_goes_blank_is_noticed(drift, column, change):
    table = sales(1)
    psi = drift(table.assign(**{column: change(table[column])})).psi
    assert psi.index[psi > 0.25].tolist() == [column]


def test_the_index_is_that_of_the_deciles():
    old, new = np.arange(100.0), np.arange(0, 99, 0.5) ** 2 / 99
    shares = np.bincount(np.searchsorted(np.arange(9, 99, 10), new)) / len(new)
    expected = ((shares - 0.1) * np.log(shares / 0.1)).sum()
    assert lw.TableEncoder().fit({"x": old}).drift({"x": new})["psi"][0].as_py() == pytest.approx(
        expected
    )


def test_a_pruner_reports_the_numbers_that_it_keeps():
    x = np.random.default_rng(0).normal(size=500)
    pruner = lw.CollinearityPruner(keep=["x"]).fit({"x": x, "twice": 2 * x})
    (found,) = pruner.drift({"x": x + 100}).to_pylist()
    assert (found["column"], found["outside"]) == ("x", 1)
