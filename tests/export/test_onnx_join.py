"""An encoder's graph joined to a model's gives the predictions of the Python pipeline."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import matrix

import levelwise as lw

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")
linear_model = pytest.importorskip("sklearn.linear_model")

RNG = np.random.default_rng(0)
# Converters give these names to a model's input and output too.
TABLE = {"X": RNG.choice(["a", "b", "c"], 200), "label": RNG.integers(0, 9, 200) / 2}
Y = (TABLE["X"] == "b") + TABLE["label"] + RNG.normal(size=200)
ENCODER = lw.TableEncoder().fit(TABLE)
FEATURES = matrix(ENCODER.transform(TABLE))


def run(model):
    joined = ENCODER.to_onnx(model)
    onnx.checker.check_model(joined)
    inputs = {"X": TABLE["X"].astype(object)[:, None], "label": TABLE["label"][:, None]}
    return runtime.InferenceSession(joined.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize("opset", [11, 20, None])
@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-5), ("float64", 1e-12)])
def test_a_regression_of_any_opset(opset, dtype, rtol):
    model = linear_model.Ridge().fit(FEATURES, Y)
    graph = skl2onnx.to_onnx(model, FEATURES[:1].astype(dtype), target_opset=opset)
    before = graph.SerializeToString()
    assert_allclose(run(graph)[0].ravel(), model.predict(FEATURES), rtol=rtol, atol=rtol)
    assert graph.SerializeToString() == before


def test_a_model_of_a_later_opset():
    graph = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g (double[N, 4] x) => (double[N, 4] features)'
        "{ features = Neg(x) }"
    )
    assert_array_equal(run(graph)[0], -FEATURES)


@pytest.mark.parametrize("zipmap", [False, True])
def test_a_classifier(zipmap):
    model = linear_model.LogisticRegression().fit(FEATURES, (Y > 2).astype(int))
    graph = skl2onnx.to_onnx(model, FEATURES[:1].astype("float32"), options={"zipmap": zipmap})
    labels, shares = run(graph)
    assert_array_equal(labels, model.predict(FEATURES))
    assert_allclose([row[1] for row in shares], model.predict_proba(FEATURES)[:, 1], atol=1e-5)


def test_lightgbm():
    tools = pytest.importorskip("onnxmltools")
    from onnxmltools.convert.common.data_types import FloatTensorType

    model = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=9, n_jobs=1, verbose=-1)
    model.fit(FEATURES, (Y > 2).astype(int))
    graph = tools.convert_lightgbm(model, initial_types=[("X", FloatTensorType([None, 4]))])
    shares = run(graph)[1]
    assert_allclose([row[1] for row in shares], model.predict_proba(FEATURES)[:, 1], atol=1e-5)


def test_a_model_that_does_not_fit_is_refused():
    model = linear_model.Ridge().fit(FEATURES[:, :2], Y)
    with pytest.raises(lw.ExportError, match="not a Ridge"):
        ENCODER.to_onnx(model)
    with pytest.raises(lw.ExportError, match="gives 4 features"):
        ENCODER.to_onnx(skl2onnx.to_onnx(model, FEATURES[:1, :2]))
    with pytest.raises(lw.ExportError, match="one input"):
        ENCODER.to_onnx(ENCODER.to_onnx())
