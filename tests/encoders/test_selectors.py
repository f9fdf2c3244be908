"""A callable for columns=, and the way back from outputs to columns."""

import pickle

import pytest
from support import as_dict

import levelwise as lw

pd = pytest.importorskip("pandas")
base = pytest.importorskip("sklearn.base")
compose = pytest.importorskip("sklearn.compose")

TABLE = pd.DataFrame({"pet": ["cat", "dog"], "age": [3, 5], "town": ["Ely", "Rye"]})
WORDS = compose.make_column_selector(dtype_exclude="number")


@pytest.mark.parametrize(
    "selector",
    [WORDS, lambda t: [0, -1], lambda t: t.columns != "age", lambda t: t.dtypes != "int64"],
)
@pytest.mark.parametrize("kind", [lw.OneHotEncoder, lw.TableEncoder])
def test_it_equals_the_list_of_columns(kind, selector):
    encoder = base.clone(kind(selector))
    assert encoder.fit_transform(TABLE).equals(kind(["pet", "town"]).fit_transform(TABLE))
    assert callable(encoder.columns)


def test_pickle_keeps_the_callable_and_save_its_choice(tmp_path):
    encoder = pickle.loads(pickle.dumps(lw.LabelEncoder(WORDS).fit(TABLE)))
    encoder.save(tmp_path / "pets.json")
    assert lw.load(tmp_path / "pets.json").columns == ["pet", "town"]
    assert list(encoder.fit(TABLE.astype(str)).levels_) == ["pet", "age", "town"]


def test_later_batches_keep_the_first_choice():
    encoder = lw.LabelEncoder(lambda t: t.columns[t.nunique() > 1])
    encoder.partial_fit(TABLE.assign(age=1)).partial_fit(TABLE.assign(pet="emu"))
    assert encoder.levels_ == {"pet": ["cat", "dog", "emu"], "town": ["Ely", "Rye"]}


def test_the_target_is_never_picked():
    assert lw.LabelEncoder(WORDS).fit_transform(TABLE, "town").columns.tolist() == ["pet", "age"]


def test_a_lazy_table_is_passed_as_it_is():
    query = pytest.importorskip("polars").from_pandas(TABLE).lazy()
    encoder = lw.LabelEncoder(lambda t: t.collect_schema().names()[:1]).fit(query)
    assert list(encoder.levels_) == ["pet"]


def test_the_pruner_takes_one():
    rooms = pd.DataFrame({"a": [1, 2, 0, 3], "b": [2, 4, 0, 6], "c": [3, 6, 0, 9]})
    assert list(lw.CollinearityPruner(columns=lambda t: [0, 1]).fit(rooms).left_out_) == ["b"]


@pytest.mark.parametrize(
    ("selector", "table", "message"),
    [
        (WORDS, TABLE.to_numpy(), "failed on this ndarray"),
        (lambda t: [True], TABLE, "mask of length 1"),
        (lambda t: None, TABLE, "must return"),
        (lambda t: ["pets"], TABLE, "pets"),
    ],
)
def test_mistakes_are_named(selector, table, message):
    with pytest.raises(lw.LevelwiseError, match=message):
        lw.LabelEncoder(selector).fit(table)


def test_a_path_is_refused(tmp_path):
    TABLE.to_csv(tmp_path / "pets.csv", index=False)
    with pytest.raises(lw.ParameterError, match="path of a file"):
        lw.LabelEncoder(WORDS).fit(tmp_path / "pets.csv")


def test_describe_lists_the_sources_of_each_output(make_table):
    table = make_table({"a, b": ["x", "y"] * 3, "c": ["u", "v", "w"] * 2})
    encoder = lw.TargetEncoder(interactions=[("a, b", "c")]).fit(table, [1.5, 2, 3, 4, 5, 7])
    assert as_dict(encoder.describe())["sources"] == [["a, b"], ["c"], ["a, b", "c"]]
