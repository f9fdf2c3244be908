import copy
import datetime as dt
import pickle
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from support import ALL_METHODS, encoder_for, matrix, quietly, records

import levelwise as lw
from levelwise.state.blocks import Score, Slope
from levelwise.state.row import cells as row_cells
from levelwise.state.row import encoder as row_encoder

TRAINING = {
    "text": ["a", "b", "a", "é", "1", "True", "a;b", "02", "2", None, "b", "a"],
    "whole": [1, 0, 5, 5, 2**53 + 1, 1, 0, 9, 9, 5, 1, 0],
    "real": [0.1, 1.0, 2.5, None] * 3,
    "flag": [True, False, True] * 4,
    "day": [dt.date(2024, 1, day) for day in (1, 5, 9)] * 4,
}
TARGET = [0, 1, 1, 0, 1, 0, 0, 1, 1, 1, 0, 0]
# Many of these are equal in a dict, and are not the same level.
VALUES = [
    *("a", " b ", "A", "e\u0301", "", "new", "1", "1.0", "True", "b;a", "a; new", "a;", b"a"),
    *(1, True, 1.0, 0, False, -0.0, 2, 7, 2**53 + 1, float(2**53), 2**70, 0.1, float("inf")),
    *(np.int64(5), np.float32(0.1), np.float64(2.5), np.True_, np.str_("a"), Decimal("1.0")),
    *(None, float("nan"), np.nan, Decimal("NaN"), Decimal("sNaN"), np.datetime64("NaT", "s")),
    *(dt.date(2024, 1, 5), dt.datetime(2024, 1, 5), dt.date(2024, 1, 8), "2024-01-09"),
    *(["a", "b"], ("b",), [], [1], [True], ["a", None], np.array(["a"]), {"a": 1}, "\ud800"),
]


def outcome(encode):
    """The numbers or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = [None if number != number else number for number in encode()]
        except lw.LevelwiseError as error:
            result = type(error), str(error), vars(error)
    return result, [(w.category, str(w.message), vars(w.message), w.filename) for w in caught]


def assert_agrees(encoder, row):
    table = {column: [value] for column, value in row.items()}
    expected = outcome(lambda: matrix(encoder.transform(table))[0].tolist())
    for _ in ("worked out", "remembered"):
        assert outcome(lambda: encoder.transform_row(row).values()) == expected, row


def fitted(method, columns, **parameters):
    table = pa.table({column: TRAINING[column] for column in columns})
    if "text" in columns and method in ("ordinal", "thermometer", "polynomial", "difference"):
        parameters["order"] = {"text": ["a", "new", "b", "é", "1", "True", "a;b", "02", "2"]}
    with quietly():
        return encoder_for(method, **parameters).fit(table, TARGET)


@pytest.mark.parametrize("method", ALL_METHODS)
def test_every_method_agrees_with_transform(method):
    encoder = fitted(method, ["text"])
    for value in VALUES:
        assert_agrees(encoder, {"text": value})


@pytest.mark.parametrize("column", ["whole", "real", "flag", "day"])
@pytest.mark.parametrize("method", ["target", "thermometer", "multihot"])
def test_every_kind_of_column_agrees_with_transform(method, column):
    encoder = fitted(method, [column])
    for value in VALUES:
        assert_agrees(encoder, {column: value})


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("onehot", {"unknown": "error"}),
        ("onehot", {"min_count": 2, "missing": "nan", "dtype": "uint8"}),
        ("dummy", {"dtype": "int8", "missing": "ignore"}),
        ("multihot", {"min_count": 2, "missing": "nan"}),
        ("multihot", {"unknown": "nan", "dtype": "bool"}),
        ("response", {"dtype": "float32", "unknown": "nan"}),
        ("target", {"hierarchy": {"text": "whole"}, "interactions": [("text", "whole")]}),
        ("response", {"hierarchy": {"text": "whole"}, "unknown": "error"}),
    ],
)
def test_options_and_rows_with_several_faults_agree_with_transform(method, parameters):
    encoder = fitted(method, ["text", "whole"], **parameters)
    for text, whole in zip(VALUES, [1, 0, 5, 3, None] * len(VALUES), strict=False):
        assert_agrees(encoder, {"whole": whole, "text": text})


def test_missing_can_be_an_error():
    encoder = fitted("onehot", ["whole", "flag"], missing="error", unknown="error")
    for whole in (1, 3, None, np.nan):
        assert_agrees(encoder, {"whole": whole, "flag": None})


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_score_agrees_with_transform(dtype):
    encoder = fitted("response", ["text", "whole"], interactions=[("text", "whole")])
    model = encoder.state_
    score = Score(
        columns=["text", "whole", "x"],
        method="joint",
        stem="score",
        suffixes=["0", "1"],
        dtype=dtype,
        intercept=np.array([0.1, -0.3]),
        terms=model.blocks,
        slopes=[Slope("x", 0.7, -1.0, 3.0, np.array([0.3, 1 / 7]))],
    )
    model = replace(model, inputs=model.inputs | {"x": "number"}, blocks=[score])
    encoder.restore(replace(encoder.fit_result_, state=model))
    for text, x in zip(VALUES, [0.2, 9, None, np.nan, "2", "two", -np.inf] * 9, strict=False):
        assert_agrees(encoder, {"text": text, "whole": 1, "x": x})


def test_a_codebook_too_large_for_dicts_agrees_with_transform(monkeypatch):
    monkeypatch.setattr(row_cells, "_MOST_CELLS", 3)
    encoder = fitted("helmert", ["text"])
    for value in ("a", "b", None, "new"):
        assert_agrees(encoder, {"text": value})


def test_outputs_come_in_order_with_other_columns_in_place(make_table):
    table = make_table({"n": [3, 4], "size": ["S", "L"], "x": [0.5, 1.5], "city": ["b", "a"]})
    encoder = lw.TableEncoder(methods={"size": "label"}).fit(table)
    row = {"unused": object(), "city": "b", "x": 0.5, "size": "S", "n": 3}
    expected = {"n": 3, "size": 1, "x": 0.5, "city_a": 0.0, "city_b": 1.0}
    assert repr(encoder.transform_row(row)) == repr(expected)
    assert records(encoder.transform(table))[0] == expected
    assert_agrees(encoder, row | {"n": "3"})
    assert_agrees(encoder, {"n": 3, "sise": "S", "x": 0.5, "city": "a"})


def test_sparse_leaves_out_the_zeros():
    table = {"a": ["p", "q", "r"], "n": [1, 2, 3], "b": ["x", "x", "y"]}
    encoder = lw.DummyEncoder(["a", "b"], reference="first").fit(table)
    found = encoder.transform_row({"a": "r", "n": 0, "b": "x"}, sparse=True)
    assert list(found.items()) == [("a_r", 1.0), ("n", 0)]


def test_a_sparse_encoder_reads_other_columns_as_numbers():
    encoder = lw.OneHotEncoder(["a"], sparse=True).fit({"a": ["p", "q"], "n": [1, 2]})
    for n in (2, None, "3", "three"):
        assert_agrees(encoder, {"a": "q", "n": n})


def test_columns_without_text_names_match_as_in_transform():
    encoder = lw.LabelEncoder().fit([["a", "x"], ["b", "y"]])
    for row in ({"x1": "x", "x0": "b"}, {0: "b", 1: "x"}):
        assert encoder.transform_row(row) == {"x0": 1, "x1": 0}
    assert lw.LabelEncoder().fit({7: ["a", "b"]}).transform_row({7: "b"}) == {"7": 1}


def test_misuse_is_explained():
    with pytest.raises(lw.NotFittedError):
        lw.LabelEncoder().transform_row({"a": 1})
    with pytest.raises(lw.DataError, match="not a list"):
        lw.LabelEncoder().fit({"a": [1]}).transform_row([{"a": 1}])


def test_a_table_is_not_taken_for_a_row(make_table):
    table = make_table({"a": ["x", "y"]})
    with pytest.raises(lw.DataError, match="For a table, use transform"):
        lw.LabelEncoder().fit(table).transform_row(table)


def test_results_are_the_callers_own():
    encoder = lw.OneHotEncoder().fit({"a": ["x", "y"]})
    encoder.transform_row({"a": "x"}).clear()
    assert encoder.transform_row({"a": "y"}) == {"a_x": 0, "a_y": 1}


def test_refitting_replaces_what_was_remembered():
    encoder = lw.LabelEncoder().fit({"a": ["x", "y"]})
    assert encoder.transform_row({"a": "y"}) == {"a": 1}
    assert encoder.partial_fit({"a": ["b"]}).transform_row({"a": "y"}) == {"a": 2}
    assert encoder.fit({"a": ["y"]}).transform_row({"a": "y"}) == {"a": 0}


def test_copies_work_and_carry_no_served_values(tmp_path):
    encoder = fitted("target", ["text"])
    with quietly():
        encoder.transform_row({"text": "private"})
    assert b"private" not in pickle.dumps(encoder)
    encoder.save(tmp_path / "encoder.json")
    twins = pickle.loads(pickle.dumps(encoder)), copy.deepcopy(encoder)
    for twin in (*twins, lw.load(tmp_path / "encoder.json")):
        assert "_plan" not in vars(twin._row_encoder)
        assert twin.transform_row({"text": "b"}) == encoder.transform_row({"text": "b"})


@pytest.mark.parametrize("method", ["target", "hashing"])
def test_memory_stays_bounded_under_endless_new_values(method, monkeypatch):
    monkeypatch.setattr(row_encoder, "MEMORY_BYTES", 100_000)
    encoder = fitted(method, ["text"])
    with quietly():
        encoder.transform_row({"text": "new"})
        tracemalloc.start()
        for number in range(600):
            encoder.transform_row({"text": f"{number:02000}"})
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < 300_000  # The values alone are 1,200,000 bytes.
    assert_agrees(encoder, {"text": "a"})


def test_warnings_that_were_shown_do_not_pile_up():
    encoder = lw.LabelEncoder().fit({"a": ["x"]})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for number in range(1_500):
            encoder.transform_row({"a": f"new {number}"})
        assert len(globals()["__warningregistry__"]) < 1_100
    assert len(caught) == 1_500


def test_threads_share_an_encoder_while_it_forgets(monkeypatch):
    monkeypatch.setattr(row_encoder, "MEMORY_BYTES", 5_000)
    encoder = lw.OrdinalEncoder().fit({"a": range(0, 100, 10)})
    values = [number % 97 for number in range(1_500)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with quietly(), ThreadPoolExecutor(8) as pool:
            found = list(pool.map(lambda value: encoder.transform_row({"a": value})["a"], values))
    finally:
        sys.setswitchinterval(interval)
    assert found == [min((value + 4) // 10, 9) for value in values]
