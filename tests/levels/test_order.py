import datetime as dt
import json

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import as_dict, matrix, quietly, records

import levelwise as lw


def ordinal(train, new=None, **parameters):
    with quietly():
        return list(lw.OrdinalEncoder(**parameters).fit(train).transform(new or train))


@pytest.mark.parametrize(
    "rising",
    [
        ["1st year", "2nd year", "3rd year", "4th year"],
        ["1st", "2nd", "10th"],
        ["low", "Medium", "HIGH"],
        ["very_low", "low", "high", "very_high"],
        ["XS", "S", "M", "L", "XXL"],
        ["Mon", "Tue", "Sunday"],
        ["January", "April", "Dec"],
        ["Strongly disagree", "Disagree", "Neutral", "Agree"],
        ["<18", "18-24", "25 - 34", "35 to 64", "65+"],
        ["under 5", "5", "over 5"],
        ["$0 - $9,999", "$10,000 - $99,999", "$100,000+"],
        ["5k-10k", "10k-20k", "100k-200k"],
        ["1 year", "2 years", "10 years"],
        ["level-1", "level-2", "level-10"],
        ["grade_2", "grade_11"],
        ["-10 C", "-2 C", "3 C"],
        ["(-inf, -5]", "(-5, 0.5]", "(0.5, 10]", "(10, inf]"],
        ["(0,100]", "(100,500]", "(500,1e+03]"],
        [".5 mg", "1 mg", "2 mg"],
        ["-$50", "$0", "$20"],
        ["\u221210 C", "\u22125 C", "0 C"],
        ["before 1990", "1990-1999", "after 1999"],
        [dt.datetime(2024, 1, 1, 0, 0, 0, part, dt.UTC) for part in (0, 500_000, 550_000)],
        ["-3", "020", "100.5"],
        ["2023-11", "2024-02"],
        [dt.date(2023, 12, 1), dt.date(2024, 1, 1)],
        [False, True],
        [2**53, 2**53 + 1],
    ],
)
def test_an_order_that_the_values_show_is_found(rising):
    assert ordinal(rising[::-1], rising) == list(range(len(rising)))


@pytest.mark.parametrize(
    "levels",
    [
        ["Ex", "Fa", "Gd", "Po", "TA"],
        ["6 months", "1 year"],
        ["500", "10k"],
        ["A1", "B2"],
        ["UTC-8", "UTC-5"],
        ["t-2", "t-1", "t+3"],
        ["12pm", "1pm"],
        ["10 days before", "5 days before"],
        ["500 EUR", "1.000 EUR"],
        ["Q1 2021", "Q2 2020"],
        ["01-2021", "02-2020"],
        ["10-30", "20-40"],
        ["v1.9", "v1.10"],
        ["1.2.9", "1.2.10"],
        ["low", "high", "unknown"],
    ],
)
def test_an_order_is_never_guessed(levels):
    with pytest.raises(lw.DataError, match="no known order"):
        ordinal(levels)


def test_the_message_says_what_to_do():
    with pytest.raises(lw.DataError) as raised:
        lw.OrdinalEncoder().fit({"Kitchen Qual": ["TA", "Gd", "Ex", "Fa", "Po"]})
    assert str(raised.value) == (
        'Column "Kitchen Qual" has no known order (levels: Ex, Fa, Gd, Po, TA).\n'
        'Give one from lowest to highest with order={"Kitchen Qual": [...]}, or use OneHotEncoder.'
    )
    with pytest.raises(lw.DataError, match=r'"q" has values that its order does not list: "c"'):
        lw.OrdinalEncoder(order={"q": ["a", "b"]}).fit({"q": ["a", "c"]})


def test_an_ordered_dtype_gives_the_order():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    order, values = ["zero", "b", "a", "unused"], ["a", "zero", "b"]
    for column in (
        pd.Series(pd.Categorical(values, order, ordered=True)),
        pl.Series(values, dtype=pl.Enum(order)),
        pa.DictionaryArray.from_arrays([2, 0, 1], order, ordered=True),
    ):
        encoder = lw.OrdinalEncoder().fit(column)
        assert list(encoder.transform([*values, "unused"])) == [2, 0, 1, 3]


def test_the_nearest_level_is_the_lower_on_a_tie():
    assert ordinal([10, 20, 40], [38, 99, 15, -5, "21"]) == [2, 2, 0, 0, 1]
    assert ordinal(["1st", "2nd", "10th"], ["3rd", "7th", "6th"]) == [1, 2, 1]
    assert ordinal(["0-9", "10-99"], ["15", "100+"]) == [1, 1]
    assert ordinal(["low", "high"], ["very high", "medium"]) == [1, 0]
    assert ordinal([dt.date(2024, 1, 1), dt.date(2024, 3, 1)], ["2024-02-20"]) == [1]
    assert ordinal([10, 40], [38, 11], order=[40, 20, 10]) == [0, 2]
    assert np.isnan(ordinal([10, 20, None], ["many", None])).all()


def test_a_declared_level_keeps_its_own_position():
    order = {"s": ["Gtl", "Mod", "Sev"]}
    train, new = {"s": ["Gtl", "Mod"]}, {"s": ["Sev", "Gtl"]}
    assert as_dict(lw.OrdinalEncoder(order=order).fit(train).transform(new)) == {"s": [2, 0]}
    steps = lw.ThermometerEncoder(order=order).fit(train).transform(new)
    assert as_dict(steps) == {"s_Mod": [1, 0], "s_Sev": [1, 0]}


def test_a_declared_order_matches_across_types():
    assert ordinal([3, 1], [1, 2, 3], order=["3", "2", "1"]) == [2, 1, 0]
    assert ordinal(["060", "020"], order=[60, 20]) == [0, 1]
    assert ordinal(["LO", "HI"], order=["hi", "lo"]) == [1, 0]


def test_only_an_ordered_column_has_nearest_levels():
    with quietly():
        plain = lw.OneHotEncoder().fit([[10], [20]]).transform([[19]])
        natural = lw.OneHotEncoder(order={0: "natural"}).fit([[10], [20]]).transform([[19]])
    assert (plain.tolist(), natural.tolist()) == ([[0, 0]], [[0, 1]])


def test_a_partial_order():
    chains = [["school", "BA", "MA", "PhD"], ["school", "trade", "master"], ["other"]]
    train = {"d": ["school", "BA", "PhD", "trade"]}
    encoder = lw.OneHotEncoder(order={"d": chains}).fit(train)
    found = {
        r["value"]: r["encoded_as"]
        for r in records(encoder.unseen({"d": ["MA", "master", "other"]}))
    }
    assert found == {"MA": "BA", "master": "trade", "other": "all zeros"}
    assert ordinal(["school"], ["BA", "trade", "master", "PhD"], order=chains) == [1, 1, 2, 3]
    steps = lw.ThermometerEncoder(order={"d": chains[:2]}).fit(train).transform({"d": ["MA"]})
    assert [name for name, on in records(steps)[0].items() if on] == ["d_BA", "d_MA"]
    with pytest.raises(lw.ParameterError, match=r'both below and above.*among "a", "b"\.'):
        ordinal(["a"], order=[["a", "b", "c"], ["b", "a"]])


def test_on_a_scale_a_rare_level_joins_its_neighbour():
    assert ordinal([1, 1, 2, 9, 10, 10], [1, 2, 9, 10], min_count=2) == [0, 0, 1, 1]


def test_missing_has_no_place_in_a_trend():
    result = matrix(lw.ContrastEncoder(coding="polynomial").fit_transform({"c": [1, 2, 3, None]}))
    assert_allclose(result[:, 0], [-(0.5**0.5), 0, 0.5**0.5, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "encoder"),
    [
        ("treatment", lw.DummyEncoder(reference="first")),
        ("sum", lw.ContrastEncoder(coding="effect")),
        ("helmert", lw.ContrastEncoder(coding="helmert")),
        ("poly", lw.ContrastEncoder(coding="polynomial")),
        ("sdif", lw.ContrastEncoder(coding="difference")),
    ],
)
def test_contrasts_agree_with_r(kind, encoder, shared):
    reference = json.loads((shared / "reference" / "contrasts.json").read_text())["contrasts"]
    for k, expected in reference[kind].items():
        assert_allclose(encoder.fit_transform(np.arange(int(k))), expected, atol=1e-12)


def test_high_degree_trends_stay_orthonormal():
    trends = lw.ContrastEncoder(coding="polynomial").fit_transform(np.arange(100))
    assert_allclose(trends.T @ trends, np.eye(99), atol=1e-12)


def test_a_matrix_of_the_users():
    encoder = lw.ContrastEncoder(coding=[[-2, 0], [1, -1], [1, 1]], order=["none", "b", "a"])
    assert_array_equal(encoder.fit_transform(["a", "none", "b"]), [[1, 1], [-2, 0], [1, -1]])
    with pytest.raises(lw.DataError, match=r"3 rows, but column .* 2 levels"):
        encoder.fit(["a", "b"])


def test_a_rare_level_joins_only_a_level_with_rows_that_it_can_be_compared_with(tmp_path):
    assert ordinal(["b", "c", "c"], order=["a", "b", "c"], min_count=2) == [2, 2, 2]
    encoder = lw.OrdinalEncoder(order=[["a", "b"], ["x", "y"]], min_count=2).fit(list("aabbxy"))
    encoder.save(tmp_path / "encoder.json")
    assert list(lw.load(tmp_path / "encoder.json").transform(["y", "x"])) == [1, 0]


def test_chunks_may_each_list_part_of_the_order():
    def chunked(*orders):
        parts = [pa.DictionaryArray.from_arrays(range(len(o)), o, ordered=True) for o in orders]
        return pa.table({"c": pa.chunked_array(parts)})

    encoded = lw.OrdinalEncoder().fit_transform(chunked(["z", "a"], ["z", "m", "a"]))
    assert as_dict(encoded) == {"c": [0, 2, 0, 1, 2]}
    with pytest.raises(lw.DataError, match='"c" has parts with different orders'):
        lw.OrdinalEncoder().fit(chunked(["z", "a"], ["a", "z"]))
