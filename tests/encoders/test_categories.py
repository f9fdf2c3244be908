"""dtype="category": the frame library's own categories, with the levels of the fit."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support import as_dict, matrix, records

import levelwise as lw

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("ignore::levelwise.UnseenLevelWarning")

TRAIN = {"pet": ["dog", "cat", None, "emu", "dog"], "size": ["L", "S", "M", "S", None]}
NEW = {"pet": ["emu", "yak", None, "DOG"], "size": ["L", "?", None, "L"]}
EXPECTED = {"pet": ["emu", None, None, "dog"], "size": ["L", None, None, "L"]}
CODES = [[2, 2], [np.nan, np.nan], [np.nan, np.nan], [1, 2]]
PETS, SIZES = ["cat", "dog", "emu"], ["S", "M", "L"]


@pytest.fixture
def encoder():
    methods = {"pet": "label", "size": "ordinal"}
    return lw.TableEncoder(methods=methods, dtype="category").fit(TRAIN)


def test_each_library_gets_its_own_categories(encoder):
    frame = encoder.transform(pd.DataFrame(NEW, index=[7, 5, 3, 1]))
    types = {"pet": pd.CategoricalDtype(PETS), "size": pd.CategoricalDtype(SIZES, ordered=True)}
    pd.testing.assert_frame_equal(frame, pd.DataFrame(EXPECTED, [7, 5, 3, 1]).astype(types))
    expected = pl.DataFrame(EXPECTED, {"pet": pl.Enum(PETS), "size": pl.Enum(SIZES)})
    for found in (
        encoder.transform(pl.DataFrame(NEW)),
        encoder.transform(pl.LazyFrame(NEW)).collect(),
    ):
        assert found.schema == expected.schema
        assert found.equals(expected)
    table = encoder.transform(pa.table(NEW))
    assert table.to_pydict() == EXPECTED
    assert [own.chunk(0).dictionary.to_pylist() for own in table.columns] == [PETS, SIZES]
    assert [own.type.ordered for own in table.columns] == [False, True]


def test_what_has_no_categories_gets_the_codes(encoder, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    assert_array_equal(encoder.transform(pd.DataFrame(NEW).to_numpy()), CODES)
    rows = [list(encoder.transform_row(row).values()) for row in records(pa.table(NEW))]
    assert_array_equal(rows, CODES)
    pd.DataFrame(NEW).to_parquet(tmp_path / "new.parquet")
    assert_array_equal(matrix(encoder.transform(tmp_path / "new.parquet").read_all()), CODES)
    database = duckdb.connect()
    database.register("new", pa.table(NEW | {"id": range(4)}))
    found = database.sql(f"SELECT * FROM ({encoder.to_sql('new', keep=['id'])}) ORDER BY id")
    assert_array_equal(np.array(found.fetchall(), float)[:, 1:], CODES)


def test_onnx_gives_the_codes(encoder):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(encoder.to_onnx().SerializeToString())
    inputs = {name: np.array([[cell or ""] for cell in NEW[name]], object) for name in NEW}
    assert_array_equal(session.run(None, inputs)[0], CODES)


def test_categories_and_codes_invert(encoder, make_table):
    assert as_dict(encoder.inverse_transform(encoder.transform(make_table(NEW)))) == EXPECTED
    assert encoder.inverse_transform(np.array(CODES)).T.tolist() == list(EXPECTED.values())
    with pytest.raises(lw.DataError, match='"yak", which is not one of its categories'):
        encoder.inverse_transform(NEW)


def test_numbers_become_text_categories_and_come_back(make_table):
    encoder = lw.LabelEncoder(dtype="category")
    result = encoder.fit_transform(make_table({"n": [10, 1, 2]}))
    assert as_dict(result) == {"n": ["10", "1", "2"]}
    assert as_dict(encoder.inverse_transform(result)) == {"n": [10, 1, 2]}


def test_no_rows_and_no_levels(encoder, make_table):
    assert len(encoder.transform(make_table(NEW)[:0])) == 0
    blank = lw.LabelEncoder(dtype="category").fit({"pet": [None, None]})
    assert as_dict(blank.transform(make_table({"pet": ["cat"]}))) == {"pet": [None]}


def test_the_rare_group_is_a_category_of_its_own():
    encoder = lw.LabelEncoder(min_count=2, dtype="category")
    result = encoder.fit_transform(pd.Series(["(rare)", "(rare)", "emu"]))
    assert result.tolist() == ["(rare)", "(rare)", "(rare)_"]


def test_it_survives_saving_and_pickling(encoder, tmp_path):
    encoder.save(tmp_path / "pets.json")
    for twin in (lw.load(tmp_path / "pets.json"), pickle.loads(pickle.dumps(encoder))):
        assert twin.transform(NEW).equals(encoder.transform(NEW))
        assert set(twin.unseen(NEW)["encoded_as"].to_pylist()) == {"missing"}


def test_in_a_table_the_other_outputs_stay_numbers():
    table = pd.DataFrame({"a": ["x", "y"], "b": ["x", "y"], "n": [1, 2]})
    nested = lw.TableEncoder(methods={"a": lw.LabelEncoder(dtype="category")})
    shared = lw.TableEncoder(methods={"a": "label"}, dtype="category")
    for encoder in (nested, shared):
        types = encoder.fit_transform(table).dtypes.astype(str).tolist()
        assert types == ["category", "float64", "float64", "int64"]


@pytest.mark.parametrize("kind", [lw.OneHotEncoder, lw.HashingEncoder, lw.TableEncoder])
def test_other_encoders_refuse(kind):
    with pytest.raises(lw.ParameterError, match=r'"category".* is for'):
        kind(dtype="category").fit(TRAIN)


def test_a_partial_order_is_refused():
    encoder = lw.OrdinalEncoder(order={"c": [["a", "b"], ["a", "c"]]}, dtype="category")
    with pytest.raises(lw.ParameterError, match="partial order"):
        encoder.fit({"c": ["a", "b", "c"]})


def booster(name):
    if name == "lightgbm":
        return pytest.importorskip(name).LGBMRegressor(n_estimators=60, n_jobs=1, verbose=-1)
    if name == "xgboost":
        model = pytest.importorskip(name).XGBRegressor
        return model(n_estimators=30, n_jobs=1, enable_categorical=True)
    return pytest.importorskip("sklearn.ensemble").HistGradientBoostingRegressor(max_iter=60)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "sklearn"])
def test_boosters_predict_the_same_from_other_and_fewer_levels(name, make):
    if name == "lightgbm" and make is not pd.DataFrame:
        pytest.skip("LightGBM reads categories from pandas alone")
    if name == "sklearn" and make is not pd.DataFrame:
        pytest.importorskip("sklearn", "1.9")
    effects = {"a": 3.0, "b": -2.0, "c": 5.0, "d": 0.0}
    shops = np.random.default_rng(0).choice(list(effects), 600).tolist()
    encoder = lw.TableEncoder(methods="label", dtype="category")
    features = encoder.fit_transform(make({"shop": shops}))
    model = booster(name).fit(features, np.array([effects[shop] for shop in shops]))

    def predict(shops):
        return model.predict(encoder.transform(make({"shop": shops})))

    whole = predict([*effects, None])
    np.testing.assert_allclose(whole[:4], list(effects.values()), atol=0.05)
    assert_array_equal(predict(["d", "c"]), whole[[3, 2]])
    assert_array_equal(predict(["A new one", "c", "b"]), whole[[4, 2, 1]])
