"""The Gram matrix and its solution, against definitions and certified values."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import as_dict

import levelwise as lw
from levelwise.regression.gram import DesignRows, Slots, accumulate, dense
from levelwise.regression.overlap import Basis


@given(
    st.lists(st.integers(1, 40), max_size=5),
    st.sampled_from([1, 30, 300, 70_000]),
    st.integers(0, 2),
    st.booleans(),
    st.booleans(),
)
def test_gram_is_that_of_the_dummy_matrix(sizes, n, n_numbers, weighted, grouped):
    rng = np.random.default_rng(n)
    # More codes than levels, as when rare levels are grouped.
    factors = [Slots(rng.integers(k, size=k + 1), rng.integers(k + 1, size=n), k) for k in sizes]
    numbers, weights = rng.normal(size=(n_numbers, n)), rng.random(n) if weighted else None
    groups = Slots(np.arange(7), rng.integers(7, size=n), 7) if grouped else None
    gram = accumulate(DesignRows(factors, numbers, weights, groups))
    X = np.hstack([*(np.eye(f.size)[f.of_code[f.codes]] for f in factors), numbers.T])
    W = np.ones((n, 1)) if weights is None else weights[:, None]
    members = np.eye(7)[groups.codes] if grouped else np.ones((n, 1))
    np.testing.assert_allclose(gram.products, X.T @ (W * X), atol=1e-8)
    np.testing.assert_allclose(dense(gram.totals), members.T @ (W * X), atol=1e-8)
    np.testing.assert_allclose(gram.weights, members.T @ W[:, 0])


@given(st.integers(0, 1000), st.sampled_from([3, 20, 150]))
def test_basis_drops_the_columns_that_depend_on_earlier_ones(seed, width):
    rng = np.random.default_rng(seed)
    X, planted = rng.normal(size=(400, width)), {}
    for column in np.flatnonzero(rng.random(width) < 0.2):
        if sources := [at for at in range(column) if at not in planted][-3:]:
            X[:, column], planted[column] = X[:, sources] @ rng.uniform(1, 9, len(sources)), sources
    X /= np.linalg.norm(X, axis=0)
    basis = Basis(X.T @ X)
    assert list(np.flatnonzero(~basis.kept)) == list(planted)
    for null, (column, sources) in zip(basis.null, planted.items(), strict=True):
        assert list(np.flatnonzero(null)) == [*sources, column]
    kept = X[:, basis.kept]
    np.testing.assert_allclose(
        basis.inverse[np.ix_(basis.kept, basis.kept)], np.linalg.inv(kept.T @ kept), atol=1e-9
    )


def test_longley_has_nists_certified_values():
    longley = pytest.importorskip("statsmodels.api").datasets.longley.load_pandas().data
    result = lw.explain(longley, "TOTEMP")
    estimates = [-3482258.63459582, 15.0618722713733, -0.358191792925910e-01, -2.02022980381683]
    estimates += [-1.03322686717359, -0.511041056535807e-01, 1829.15146461355]
    errors = [890420.383607373, 84.9149257747669, 0.334910077722432e-01, 0.488399681651699]
    errors += [0.214274163161675, 0.226073200069370, 455.478499142212]
    np.testing.assert_allclose(result.coefficients["estimate"], estimates, rtol=1e-11)
    np.testing.assert_allclose(result.coefficients["se"], errors, rtol=1e-11)
    assert result.sigma == pytest.approx(304.854073561965, rel=1e-11)
    assert result.r2 == pytest.approx(0.995479004577296, rel=1e-12)


def test_an_exact_quintic_is_recovered():
    x = np.arange(21.0)
    powers = {f"x{degree}": x**degree for degree in range(1, 6)}
    result = lw.explain(pa.table(powers | {"y": 1 + sum(powers.values())}), "y")
    np.testing.assert_allclose(result.coefficients["estimate"], 1, rtol=1e-8)
    assert result.sigma == 0


def test_powers_of_a_year_are_close_but_no_aliases():
    year = np.arange(1950.0, 2011)
    result = lw.collinearity(pa.table({"t": year, "t2": year**2, "t3": year**3}))
    assert (result.aliases, result.rank) == ([], 4)


def test_tiny_residuals_keep_their_digits(shops):
    area, noise = shops["area"].to_numpy(), shops["w"].to_numpy()
    close = lw.explain(shops, 1e7 * area + noise, ["size", "area"])
    assert close.sigma == pytest.approx(lw.explain(shops, "w", ["size", "area"]).sigma, rel=1e-8)


@pytest.mark.parametrize("column", ["age", "sales"])
def test_an_offset_changes_no_slope_or_variance(shops, column):
    shops = shops.set_column(6, "sales", pa.array(shops["sales"].to_numpy().round()))
    moved = pa.table(as_dict(shops) | {column: shops[column].to_numpy() + 1e9})
    plain, offset = (lw.explain(table, "sales").coefficients[1:] for table in (shops, moved))
    for name in ("estimate", "se"):
        np.testing.assert_allclose(offset[name], plain[name], rtol=1e-10)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_scale_of_a_column_changes_no_test_or_alias(shops, scale):
    area, age = shops["area"].to_numpy(), shops["age"].to_numpy()
    scaled = pa.table(as_dict(shops) | {"area": area * scale, "sum": area + age})
    result = lw.explain(scaled, "sales")
    assert [dependency.column for dependency in result.dependencies] == ["sum"]
    plain = lw.explain(shops, "sales").coefficients["t"]
    np.testing.assert_allclose(result.coefficients["t"][:-1], plain, rtol=1e-9)


def test_a_one_row_level_among_many_rows_is_told_from_an_alias():
    rng = np.random.default_rng(0)
    codes = np.concatenate([[0], rng.integers(1, 4, 200_000)])
    table = pa.table({"a": codes, "b": codes == 0, "price": np.array([0.1, 0.7, 0.3, 1.9])[codes]})
    arguments = {"categorical": "a", "reference": {"a": 0}}
    assert lw.collinearity(table, ["a"], **arguments).aliases == []
    assert lw.collinearity(table, **arguments).rank == 4


def test_polynomial_coding_of_many_levels_follows_the_definition():
    k, trends = 28, []
    for degree in range(k):
        trend = np.array([Fraction(x) ** degree for x in range(k)])
        trends.append(trend - sum((trend @ t) / (t @ t) * t for t in trends))
    exact = np.array(trends[1:], float)
    means = np.random.default_rng(0).normal(size=k)
    table = pa.table({"step": np.arange(k), "y": means})
    result = lw.explain(table, "y", coding={"step": "polynomial"})
    expected = exact @ means / np.linalg.norm(exact, axis=1)
    np.testing.assert_allclose(result.coefficients["estimate"][1:], expected, rtol=1e-9)
