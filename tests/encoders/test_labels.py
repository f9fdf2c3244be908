"""Column labels that are not plain text, several targets, and numbers that pass through."""

import enum

import numpy as np
import pyarrow as pa
import pytest
from support import names

import levelwise as lw

pd = pytest.importorskip("pandas")


class Field(str, enum.Enum):  # noqa: UP042 (its str() is not its value, unlike StrEnum's)
    SIZE = "size"


@pytest.mark.parametrize("label", [2021, ("sales", 2021), Field.SIZE])
def test_a_label_is_kept_and_names_its_column(label):
    table = pd.DataFrame({"c": list("aab"), "n": [1.5, 2.5, 4.0]}).set_axis(
        pd.Index(["c", label], object, tupleize_cols=False), axis=1
    )
    encoder = lw.OneHotEncoder(["c"])
    result = encoder.fit_transform(table)
    assert list(result.columns) == ["c_a", "c_b", label]
    assert type(result.columns[-1]) is type(label)
    assert list(encoder.inverse_transform(result).columns) == ["c", label]
    assert list(lw.LabelEncoder(label).fit_transform(table)[label]) == [0, 1, 2]
    assert list(lw.TargetEncoder(smoothing=0, cv=None).fit_transform(table, label)["c"]) == [
        2,
        2,
        4,
    ]
    assert lw.explain(table, label).n == 3
    assert list(encoder.transform_row({"c": "b", label: 7}).values()) == [0, 1, 7]


def test_positions_become_text_only_beside_text_so_that_scikit_learn_takes_them():
    table = pd.DataFrame([["a", 0, 1.5], ["b", 1, 2.5]])
    assert list(lw.LabelEncoder([0]).fit_transform(table).columns) == [0, 1, 2]
    assert list(lw.TableEncoder().fit_transform(table, 1).columns) == ["0_a", "0_b", "2"]
    assert list(lw.TableEncoder().fit_transform(table[[0, 2]]).columns) == ["0_a", "0_b", "2"]


def test_several_targets_are_ignored_or_refused():
    table = pd.DataFrame({"c": list("abcd") * 3, "y1": range(12), "y2": np.sin(range(12))})
    two = table[["y1", "y2"]]
    for y in (two, two.to_numpy(), two.to_numpy().tolist()):
        assert len(names(lw.TableEncoder(methods="onehot").fit_transform(table[["c"]], y))) == 4
        assert list(lw.CountEncoder().fit_transform(table["c"], y)) == [3] * 12
        for encoder in (lw.TargetEncoder(), lw.TableEncoder(max_onehot=2)):
            with pytest.raises(lw.DataError, match="one target at a time"):
                encoder.fit(table[["c"]], y)
    for fit in (lw.TableEncoder().fit, lw.OneHotEncoder().fit, lw.explain):
        with pytest.raises(lw.DataError, match="one target at a time"):
            fit(table, ["y1", "y2"])


@pytest.mark.parametrize(
    "encoder", [lw.TableEncoder(), lw.TableEncoder(["c"]), lw.LabelEncoder("c")]
)
def test_a_number_that_is_missing_is_nan_and_a_word_is_an_error(encoder, make_table):
    encoder.fit(make_table({"c": ["a", "b"], "n": [1, 2]}))
    for blank in (pd.DataFrame([{"c": "a", "n": None}]), make_table({"c": ["a"], "n": [None]})):
        column = np.asarray(encoder.transform(blank)["n"])
        assert (column.dtype, np.isnan(column).all()) == (np.float64, True)
    assert np.isnan([encoder.transform_row({"c": "a", "n": n})["n"] for n in (None, pd.NA)]).all()
    from_a_row = pd.Series({"c": "a", "n": 3}).to_frame().T
    assert encoder.transform(from_a_row)["n"].dtype == np.int64
    streamed = encoder.transform(pa.table({"c": ["a"], "n": [None]}).to_reader())
    assert streamed.read_all()["n"].type == pa.float64()
    with pytest.raises(lw.DataError, match='"n" must hold numbers, but row 1 has "oops"'):
        encoder.transform(make_table({"c": ["a"], "n": ["oops"]}))
    with pytest.raises(lw.DataError, match="oops"):
        encoder.transform_row({"c": "a", "n": "oops"})


def test_a_large_integer_beside_none_stays_exact():
    encoder = lw.LabelEncoder("c").fit({"c": ["a"], "n": [1]})
    table = pd.DataFrame({"c": ["a", "a"], "n": pd.Series([2**60 + 1, None], dtype=object)})
    assert encoder.transform(table)["n"][0] == 2**60 + 1
