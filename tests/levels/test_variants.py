"""Texts that differ only in case, in width or in a final full stop."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import ALL_METHODS, as_dict, encoder_for, matrix, quietly, records

import levelwise as lw


def wide(text):
    return "".join(chr(ord(character) + 0xFEE0) for character in text)


MESSY = ["Male", "male", "Male", "MALE", "Male.", wide("Male"), "Female"]


def test_careless_spellings_are_one_level_named_by_the_commonest(make_table):
    encoder = lw.OneHotEncoder()
    result = as_dict(encoder.fit_transform(make_table({"sex": MESSY})))
    assert result == {"sex_Female": [0] * 6 + [1], "sex_Male": [1] * 6 + [0]}
    assert list(lw.CountEncoder().fit_transform(MESSY)) == [6] * 6 + [1]
    assert len(lw.LabelEncoder(case="keep").fit(MESSY).classes_) == 6


def test_a_new_value_matches_as_loosely(tmp_path):
    lw.LabelEncoder().fit({"c": ["Female", "Male", "etc."]}).save(tmp_path / "encoder.json")
    encoder, new = lw.load(tmp_path / "encoder.json"), ["male.", wide("FEMALE."), "Etc"]
    assert as_dict(encoder.transform({"c": new})) == {"c": [1, 0, 2]}
    assert [encoder.transform_row({"c": value})["c"] for value in new] == [1, 0, 2]
    with pytest.warns(lw.UnseenLevelWarning):
        assert as_dict(encoder.transform({"c": ["Male...", "."]})) == {"c": [-1, -1]}


@pytest.mark.parametrize(
    "codes",
    [["Aa", "aa"], ["mW", "MW"], ["xK9f", "Xk9F"], ["Mbps", "MBps"], ["AaBb", "AABB", "aabb"]],
)
def test_short_or_mixed_case_codes_stay_apart(codes):
    with pytest.warns(lw.CaseWarning, match=codes[0]):
        assert len(set(lw.LabelEncoder().fit_transform(codes))) == len(codes)
    assert len(set(lw.LabelEncoder(case="fold").fit_transform(codes))) == 1


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (["Yes", "No", "No", "no"], ["No", "Yes"]),
        (["Texas", "Texas", "TEXAS", "NY", "NY", "ny"], ["NY", "Texas"]),
        (["McDonald", "McDonald", "MCDONALD"], ["McDonald"]),
        (["Acme Labs, INC", "ACme Labs, Inc", "AcMe labs, inc"], ["ACme Labs, Inc"]),
        (["SW1A 1AA", "sw1a 1aa"], ["SW1A 1AA"]),
        ([">50K", ">50K.", "<=50K."], ["<=50K.", ">50K"]),
        (["\u30ac\u30b9", "\uff76\uff9e\uff7d"], ["\u30ac\u30b9"]),
    ],
)
def test_what_counts_as_careless(column, levels):
    assert lw.LabelEncoder().fit({"c": column}).levels_ == {"c": levels}


def test_words_merge_beside_codes_that_do_not():
    with pytest.warns(lw.CaseWarning, match='"MW", "mW"'):
        encoder = lw.LabelEncoder().fit(["Watt", "Watt", "watt", "mW", "mW.", "MW"])
    assert list(encoder.transform(["watt", "mW.", "MW"])) == [1, 2, 0]


def test_where_case_is_careless_throughout_mixed_case_is_too():
    words = ["north", "south", "east", "west", "central"]
    column = [*words, *map(str.title, words), "MidW", "MIdW", "NW", "nw"]
    assert len(lw.LabelEncoder().fit(column).classes_) == 7


def test_an_order_takes_any_spelling_unless_it_lists_several():
    column = ["low.", "low.", "Low", "HIGH"]
    assert list(lw.OrdinalEncoder(order=["low", "high"]).fit_transform(column)) == [0, 0, 0, 1]
    assert list(lw.OrdinalEncoder().fit_transform(column)) == [0, 0, 0, 1]
    listed = lw.OrdinalEncoder(order=["low", "Low", "LOW"])
    assert list(listed.fit_transform(["LOW", "low", "Low"])) == [2, 0, 1]


@pytest.mark.parametrize("method", sorted(set(ALL_METHODS) - {"hashing"}))
def test_messy_rows_give_what_clean_ones_do_in_any_batches(method):
    rng = np.random.default_rng(0)
    clean, y = rng.choice(["low", "medium", "high"], 300).tolist(), rng.integers(2, size=300)
    slips = rng.choice([str, str, str, str.upper, wide, "{}.".format], 300)
    messy = pa.table({"c": [slip(word) for slip, word in zip(slips, clean, strict=True)]})
    expected = encoder_for(method).fit({"c": clean}, y)
    batched = encoder_for(method)
    with quietly():
        for start in range(0, 300, 100):
            batched.partial_fit(messy[start : start + 100], y[start : start + 100])
        new = {"c": clean[:9]} if method == "similarity" else messy[:9]
        assert_allclose(
            matrix(batched.transform(new)), matrix(expected.transform({"c": clean[:9]}))
        )
    assert records(batched.describe()) == records(expected.describe())


def test_the_summary_lists_what_was_merged():
    (row,) = records(lw.TableEncoder().fit({"sex": MESSY}).summary())
    assert row["merged"] == f'"MALE", "Male.", "male", "{wide("Male")}" into "Male"'


def test_a_no_break_space_is_a_space():
    encoder = lw.LabelEncoder().fit(["New\xa0York", "New York", "San Jos\xe9"])
    assert encoder.levels_ == {"x0": ["New York", "San Jos\xe9"]}
    assert encoder.transform(["San\xa0Jos\xe9"]).tolist() == [1]
