"""Gaps and their breakdown, with interactions, empty cells and aliases."""

import numpy as np
import pytest
from scipy import stats

import levelwise as lw
from levelwise.stats.tukey import tukey_p, tukey_t

pd = pytest.importorskip("pandas")
smf = pytest.importorskip("statsmodels.formula.api")


@pytest.fixture
def table(shops):
    table = shops.to_pandas()
    return table.assign(brand=np.random.default_rng(0).permutation(table.brand))


@pytest.mark.parametrize(("n_means", "df"), [(2, 9), (3, 2), (3, 50), (12, 7), (200, 1000)])
def test_the_studentised_range_is_scipys(n_means, df):
    t = np.array([0.5, 2, 3.5, 5])
    expected = stats.studentized_range.sf(t * 2**0.5, n_means, df)
    np.testing.assert_allclose(tukey_p(t, n_means, df), expected, rtol=1e-6, atol=1e-9)
    critical = 2**0.5 * tukey_t(0.95, n_means, df)
    assert stats.studentized_range.sf(critical, n_means, df) == pytest.approx(0.05)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("absorb", [None, "town"])
def test_the_breakdown_is_gelbachs(table, weights, absorb):
    result = lw.explain(table, "sales", ["size", "town", "area"], weights=weights, absorb=absorb)
    w = table.w if weights else 1
    fit = smf.wls("sales ~ size + town + area", table, weights=w).fit()
    exog = pd.DataFrame(fit.model.exog, columns=fit.params.index)
    parts = result.breakdown("size").query("level == 'd' and other == 'a'").set_index("source")
    for source in ("town", "area", "size"):
        own = exog.filter(like=source)
        table["part"] = own @ fit.params[own.columns]
        expected = smf.wls("part ~ size", table, weights=w).fit().params["size[T.d]"]
        assert parts.amount[source] == pytest.approx(expected)
    assert parts.share.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("interactions", "sources"),
    [
        ([("size", "brand"), ("size", "area")], ["brand", "area", "age", "size"]),
        ([("brand", "area")], ["brand + area", "age", "size"]),
    ],
)
def test_with_interactions_it_adds_up_under_any_coding(table, interactions, sources):
    columns = ["size", "brand", "area", "age"]
    dummy, effect = (
        lw.explain(table, "sales", columns, interactions=interactions, coding=coding)
        for coding in ("dummy", "effect")
    )
    parts = dummy.breakdown("size")
    assert parts.source[: len(sources)].tolist() == sources
    pd.testing.assert_frame_equal(parts, effect.breakdown("size"))
    np.testing.assert_allclose(parts.amount[parts.source == "size"], dummy.gaps("size").gap)
    assert parts.groupby(["level", "other"]).share.sum().tolist() == pytest.approx([1] * 6)


def test_aliased_columns_are_one_source(table):
    table["region"] = table.town.str[1]
    parts = lw.explain(table, "sales", ["size", "region", "town"]).breakdown("size")
    alone = lw.explain(table, "sales", ["size", "town"]).breakdown("size")
    assert parts.source[0] == "region + town"
    np.testing.assert_allclose(parts.amount, alone.amount)


@pytest.mark.parametrize("reference", ["first", "last"])
def test_an_empty_cell_spoils_only_what_needs_it(table, reference):
    table = table.query("not (size == 'a' and brand == 'x')")
    given = {"columns": ["size", "brand"], "focus": "brand", "reference": reference}
    result = lw.explain(table, "sales", interactions=[("size", "brand")], **given)
    assert result.levels.level[result.levels.adjusted_mean.isna()].tolist() == ["a", "x"]
    cells = table.groupby(["size", "brand"]).sales.mean()
    for row in result.gaps("brand", by="size").itertuples():
        expected = cells[row.by, row.level] - cells.get((row.by, row.other), np.nan)
        assert row.gap == pytest.approx(expected, nan_ok=True)
    pd.testing.assert_frame_equal(
        result.breakdown("brand"), lw.explain(table, "sales", **given).breakdown("brand")
    )
    notes = " ".join(result.notes)
    assert "No row has size:brand[a:x]" in notes
    assert "singular" not in notes


def test_a_curve_is_one_term_and_goes_on_straight(table):
    result = lw.explain(table, "sales", ["size", "area"], curves="area")
    assert result.terms.df.tolist() == [3, 4]
    far = result.predict(pd.DataFrame({"size": "a", "area": [20, 30, 40]}))
    assert far[2] - far[1] == pytest.approx(far[1] - far[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.gaps("area"), "is a number"),
        (lambda fit: fit.gaps("town"), "is absorbed"),
        (lambda fit: fit.gaps("sise"), 'Did you mean "size"'),
        (lambda fit: fit.gaps("size", by="size"), "another column"),
        (lambda fit: fit.breakdown("size"), 'family="linear"'),
    ],
)
def test_what_has_no_gaps_is_said(table, call, message):
    with pytest.raises(lw.ParameterError, match=message):
        call(lw.explain(table, table.sales > 13, ["size", "area"], absorb="town"))


def test_effects_nested_in_the_clusters_use_no_degrees_of_freedom():
    rng, firm = np.random.default_rng(0), np.arange(400) // 2
    x, y = rng.normal(size=(2, 400))
    result = lw.explain({"x": x, "firm": firm}, y, ["x"], absorb="firm", cluster="firm")
    dx, dy = x[::2] - x[1::2], y[::2] - y[1::2]
    scores = dx * (dy - dx * (dx @ dy) / (dx @ dx))
    expected = (scores @ scores / (dx @ dx) ** 2 * 200 / 199 * 399 / 398) ** 0.5
    assert result.coefficients["se"][1].as_py() == pytest.approx(expected)
