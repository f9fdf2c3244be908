"""What every encoder promises, in every frame library."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    ALL_METHODS,
    OPEN_ENDED,
    SUPERVISED,
    as_dict,
    encoder_for,
    matrix,
    names,
    quietly,
    records,
)

import levelwise as lw

TRAIN = {
    "size": ["low", "high", "medium", "low", "high", "low", "medium", "low", "high", "low"],
    "year": ["1st", "2nd", "10th", "1st", "2nd", "2nd", "1st", "10th", "1st", "2nd"],
}
Y = [0, 1, 1, 0, 1, 0, 0, 1, 1, 0]
NEW = {"size": ["high", "low", "medium"], "year": ["10th", "2nd", "1st"]}
BY_LEVEL = [method for method in ALL_METHODS if method not in OPEN_ENDED]
WARNING = [method for method in BY_LEVEL if method != "text"]
every_method = pytest.mark.parametrize("method", [*ALL_METHODS, "date"])

# The date method gets a date in place of each value.
DATES = {"low": "2023-01-05", "medium": "2023-06-30T08:00", "high": "2024-02-29 17:45:10"}
DATES |= {"1st": "1969-07-20T20:17Z", "2nd": "1999-12-31T23:00-02:00", "10th": "2010-10-10"}
DATES |= {"other": "1900-01-01", "HIGH": "2999-01-01", "3rd": "2003-03-03", "x": " "}
DATES |= {n: f"200{n}-05-06" for n in range(9)}


def values_for(method, columns):
    if method != "date":
        return columns
    return {name: [DATES.get(value) for value in values] for name, values in columns.items()}


@pytest.fixture(autouse=True)
def tables_for_the_method(request, monkeypatch):
    for table in (TRAIN, NEW):
        for name, values in values_for(request.node.callspec.params["method"], table).items():
            monkeypatch.setitem(table, name, values)


@every_method
def test_the_result_is_of_the_kind_given_with_the_same_numbers(method, make_table):
    expected = encoder_for(method).fit(pa.table(TRAIN), Y).transform(pa.table(NEW))
    encoder = encoder_for(method).fit(make_table(TRAIN), Y)
    result = encoder.transform(make_table(NEW))
    assert type(result) is type(make_table(NEW))
    assert names(result) == names(expected) == list(encoder.get_feature_names_out())
    assert as_dict(encoder.describe())["name"] == names(result)
    assert_allclose(matrix(result), matrix(expected))


@every_method
@pytest.mark.parametrize("dtype", [object, str])
def test_numpy_in_gives_numpy_out(method, dtype):
    expected = encoder_for(method).fit_transform(pa.table(TRAIN), Y)
    result = encoder_for(method).fit_transform(np.array(list(TRAIN.values()), dtype).T, np.array(Y))
    assert result.dtype == ("int64" if method == "label" else "float64")
    assert_allclose(result, matrix(expected))


@every_method
def test_columns_match_by_name_and_a_row_stands_alone(method, make_table):
    encoder = encoder_for(method).fit(make_table(TRAIN), Y)
    whole = encoder.transform(make_table(NEW))
    row = values_for(method, {"year": ["2nd"], "size": ["low"]})
    one = encoder.transform(make_table({"extra": [1]} | row))
    assert records(one) == records(whole)[1:2]


@every_method
def test_no_rows_give_no_rows_with_every_column(method, make_table):
    encoder = encoder_for(method).fit(make_table(TRAIN), Y)
    result = encoder.transform(make_table(NEW)[:0])
    assert len(result) == 0
    assert names(result) == list(encoder.get_feature_names_out())


@every_method
def test_other_columns_pass_through_in_place(method, make_table):
    table = make_table({"n": list(range(10)), "size": TRAIN["size"], "note": list("abcdefghij")})
    result = as_dict(encoder_for(method, columns=["size"]).fit_transform(table, Y))
    first, *encoded, last = result
    assert (first, last) == ("n", "note")
    assert all(name.startswith("size") for name in encoded)
    assert (result["n"], result["note"]) == (list(range(10)), list("abcdefghij"))


@every_method
def test_the_index_is_kept_and_the_input_is_never_changed(method):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(TRAIN | {"n": np.arange(10.0)}, index=list("jihgfedcaa"))
    before = table.copy(deep=True)
    result = encoder_for(method, columns=list(TRAIN)).fit_transform(table, Y)
    assert list(result.index) == list("jihgfedcaa")
    result.iloc[0] = 7
    pd.testing.assert_frame_equal(table, before)


@every_method
def test_saved_pickled_and_copied_encoders_agree(method, tmp_path):
    train = pa.table(TRAIN | {"size": [None, *TRAIN["size"][1:]]})
    new = {"size": ["low", None, "other", "HIGH"], "year": ["3rd", "1st", None, "x"]}
    new = pa.table(values_for(method, new))
    encoder = encoder_for(method).fit(train, Y)
    encoder.save(tmp_path / "encoder.json")
    twins = [lw.load(tmp_path / "encoder.json"), pickle.loads(pickle.dumps(encoder))]
    for twin in [*twins, copy.deepcopy(encoder)]:
        assert repr(twin) == repr(encoder)
        assert twin.describe() == encoder.describe()
        with quietly():
            assert_array_equal(matrix(twin.transform(new)), matrix(encoder.transform(new)))


@every_method
def test_batches_give_the_whole_even_across_a_save(method, tmp_path):
    table = pa.table(TRAIN)
    encoder_for(method).partial_fit(table[:2], Y[:2]).save(tmp_path / "encoder.json")
    batched = lw.load(tmp_path / "encoder.json").partial_fit(table[2:7], Y[2:7])
    batched.partial_fit(table[7:7], []).partial_fit(table[7:], Y[7:])
    whole = encoder_for(method).fit(table, Y)
    assert list(batched.get_feature_names_out()) == list(whole.get_feature_names_out())
    assert_allclose(matrix(batched.transform(NEW)), matrix(whole.transform(NEW)), atol=1e-12)


@every_method
def test_a_target_by_name_is_no_feature(method, make_table):
    by_name = encoder_for(method).fit_transform(make_table(TRAIN | {"won": Y}), "won")
    assert records(by_name) == records(encoder_for(method).fit_transform(make_table(TRAIN), Y))


@pytest.mark.parametrize("method", WARNING)
def test_unseen_values_warn_once_or_raise(method, make_table):
    new = make_table({"size": ["odd", "odd", "low"], "year": ["1st", "never", "2nd"]})
    encoder = encoder_for(method).fit(make_table(TRAIN), Y)
    with pytest.warns(lw.UnseenLevelWarning, match='"size": "odd" \\(2 rows\\)') as caught:
        encoder.transform(new)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    listed = [(row["column"], row["value"], row["rows"]) for row in records(encoder.unseen(new))]
    assert listed == [("size", "odd", 2), ("year", "never", 1)]
    with pytest.raises(lw.UnseenLevelError) as raised:
        encoder_for(method, unknown="error").fit(make_table(TRAIN), Y).transform(new)
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.columns == ["size", "year"]
    assert error.counts == {"size": {"odd": 2}, "year": {"never": 1}}


@pytest.mark.parametrize("method", BY_LEVEL)
def test_nan_can_stand_for_unseen_and_for_missing(method):
    train = {"size": [None, *TRAIN["size"][1:]]}
    encoder = encoder_for(method, unknown="nan", missing="nan")
    fitted = matrix(encoder.fit_transform(train, Y))
    assert np.isnan(fitted[0]).all()
    assert not np.isnan(fitted[1:]).any()
    with quietly():
        result = matrix(encoder.transform({"size": ["odd", None, "low"]}))
    assert np.isnan(result[:2]).all()
    assert not np.isnan(result[2]).any()


@pytest.mark.parametrize("method", BY_LEVEL)
def test_missing_can_be_an_error(method):
    encoder = encoder_for(method, missing="error").fit(TRAIN, Y)
    with pytest.raises(lw.DataError, match='"size" is missing in 1 row'):
        encoder.transform(NEW | {"size": ["low", " ", "low"]})


@pytest.mark.parametrize(
    "method", [m for m in WARNING if m not in ("ordinal", "thermometer", "auto")]
)
def test_an_unseen_level_with_a_place_is_its_nearest_seen_level(method):
    slopes = ["Gtl", "Mod"] * 5
    encoder = encoder_for(method, order={"slope": ["Gtl", "Mod", "Sev"]}).fit({"slope": slopes}, Y)
    with pytest.warns(lw.UnseenLevelWarning):
        gentle, moderate, severe = matrix(encoder.transform({"slope": ["Gtl", "Mod", "Sev"]}))
    assert_array_equal(severe, moderate)
    assert method == "count" or (gentle != moderate).any()
    assert records(encoder.unseen({"slope": ["Sev"]}))[0]["encoded_as"] == "Mod"


@pytest.mark.parametrize(
    "method", [m for m in BY_LEVEL if m not in (*SUPERVISED, "count", "multihot", "text")]
)
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_decoding_gives_the_levels_back_and_never_a_level_for_unseen(method, dtype, make_table):
    encoder = encoder_for(method, dtype=dtype).fit(make_table(TRAIN), Y)
    with quietly():
        encoded = encoder.transform(make_table(NEW | {"size": ["high", "odd", "medium"]}))
    assert as_dict(encoder.inverse_transform(encoded)) == NEW | {"size": ["high", None, "medium"]}


@pytest.mark.parametrize("method", [*SUPERVISED, "count", "multihot", "date", "text", *OPEN_ENDED])
def test_schemes_that_lose_the_level_refuse_to_decode(method):
    encoder = encoder_for(method)
    with pytest.raises(lw.DataError, match="cannot be decoded"):
        encoder.inverse_transform(encoder.fit_transform(TRAIN, Y))


@every_method
@pytest.mark.parametrize("values", [["low"] * 10, [None] * 10])
def test_a_constant_or_empty_column_fits_and_saves(method, values, tmp_path):
    with quietly():
        encoder = encoder_for(method)
        result = encoder.fit_transform(TRAIN | values_for(method, {"size": values}), Y)
        encoder.save(tmp_path / "encoder.json")
        again = lw.load(tmp_path / "encoder.json").transform(NEW)
    assert (len(result), len(again)) == (10, 3)
    assert names(again) == names(result)


@every_method
def test_bad_tables_get_an_error_that_names_the_cause(method):
    with pytest.raises(lw.NotFittedError):
        encoder_for(method).transform(NEW)
    encoder = encoder_for(method).fit(TRAIN, Y)
    with pytest.raises(lw.DataError, match=r'column "year".*Did you mean "Year"'):
        encoder.transform({"size": ["low"], "Year": ["1st"]})
    with pytest.raises(lw.DataError, match='More than one column is named "a"'):
        encoder.fit(pa.Table.from_arrays([pa.array(["x"])] * 2, ["a", "a"]), [1])
    with pytest.raises(lw.DataError, match="nothing to fit on"):
        encoder.fit(pa.table(TRAIN)[:0], [])


@every_method
def test_large_tables_on_threads_agree_with_small_ones(method):
    rows = np.random.default_rng(0).integers(10, size=300_001)
    small = pa.table(TRAIN | values_for(method, {"third": [None, *range(9)]}))
    encoder = encoder_for(method, columns=small.column_names).fit(small, Y)
    with quietly():
        expected = matrix(encoder.transform(small))[rows]
        table = small.take(rows)
        chunked = pa.concat_tables([table[:70_001], table[70_001:]])
        with ThreadPoolExecutor(3) as pool:
            for result in pool.map(encoder.transform, [table, chunked, table]):
                assert_array_equal(matrix(result), expected)
