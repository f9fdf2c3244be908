import sys

import numpy as np
import pyarrow as pa
import pytest
from export.targets import Onnx, assert_agrees

import levelwise as lw


def test_inputs_and_output_are_as_documented():
    rows = pa.table({"word": ["a"], "flag": [True], "n": [1], "id": [2**60], "x": [0.5]})
    encoder = lw.OneHotEncoder(["word", "flag", "n", "id"]).fit(rows)
    session = Onnx().session(encoder.to_onnx().SerializeToString())
    types = {"word": "string", "flag": "double", "n": "double", "id": "string", "x": "double"}
    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [
        (name, f"tensor({type_})", ["rows", 1]) for name, type_ in types.items()
    ]
    assert [(o.name, o.shape) for o in session.get_outputs()] == [("features", ["rows", 5])]


@pytest.mark.parametrize(("dtype", "type_"), [(None, "int64"), ("float32", "float")])
def test_the_output_has_the_encoders_dtype(dtype, type_):
    encoder = lw.LabelEncoder(dtype=dtype).fit(pa.table({"c": ["a"]}))
    session = Onnx().session(encoder.to_onnx().SerializeToString())
    assert session.get_outputs()[0].type == f"tensor({type_})"


def test_columns_may_have_the_graphs_own_names():
    rows = pa.table({name: ["a", "b"] for name in ("features", "levelwise/0", "levelwise/1")})
    assert_agrees(Onnx(), lw.LabelEncoder().fit(rows), rows)


def test_columns_that_keep_and_ignore_case_side_by_side():
    with pytest.warns(lw.CaseWarning):
        encoder = lw.LabelEncoder().fit(pa.table({"gene": ["Aa", "aa"], "city": ["Århus", "x"]}))
    found = Onnx().encode(encoder, pa.table({"gene": [" aa", "AA"], "city": ["X", "\tåRHUS"]}))
    np.testing.assert_array_equal(found, [[1, 0], [-1, 1]])


def test_text_cannot_pass_through():
    encoder = lw.OneHotEncoder(["c"]).fit(pa.table({"c": ["a"], "note": ["b"]}))
    with pytest.raises(lw.ExportError, match='column "note": it passes through as text'):
        Onnx().encode(encoder, None)


def test_without_the_package_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(lw.ExportError, match="onnx extra"):
        lw.LabelEncoder().fit(["a"]).to_onnx()
