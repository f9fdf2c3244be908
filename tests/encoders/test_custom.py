"""A user's own encoders, written on the public hooks alone."""

import math
import pickle
import subprocess
import sys
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from export import targets
from support import as_dict, matrix, names, records

import levelwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::levelwise.UnseenLevelWarning")


class Length(lw.LevelEncoder):
    method = "length"

    def codebook(self, levels: lw.Levels) -> lw.Codebook:
        return lw.Codebook([len(name or "") for name in levels.names], unseen=0)


class Shape(lw.LevelEncoder):
    power: float = 1.0

    def codebook(self, levels):
        lengths = [len(name or "") for name in levels.names]
        rows = np.column_stack([lengths, levels.counts**self.power])
        return lw.Codebook(rows, unseen=[-1, 0], suffixes=["length", "rows"])


class Multiples(lw.SupervisedEncoder):
    n: int = 3

    def outputs(self, estimates, prior, target):
        return np.concatenate([estimates[-1:] * times for times in range(1, self.n + 1)])


WORDS = pa.table({"word": ["a", "bb", "a", None, "ccc", "a", "bb"]})
NEW = pa.table({"word": ["bb", "never seen", None, "ccc"]})


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    size = rng.integers(1, 9, 300)
    return pa.table({"word": ["w" * n for n in size], "y": size + rng.normal(size=300)})


def with_codebook(make, **attributes):
    hook = {"codebook": lambda self, levels: make(levels)}
    return type("Made", (lw.LevelEncoder,), hook | attributes)


def reloaded(encoder, folder):
    encoder.save(folder / "encoder.json")
    return lw.load(folder / "encoder.json")


def test_a_codebook_encodes_any_table(make_table):
    encoder = Length().fit(make_table(WORDS.to_pydict()))
    with pytest.warns(lw.UnseenLevelWarning, match="never seen"):
        assert as_dict(encoder.transform(make_table(NEW.to_pydict()))) == {"word": [2, 0, 0, 3]}
    assert as_dict(encoder.summary())["scheme"] == ["length"]


def test_several_outputs_and_a_parameter():
    encoded = Shape("word", power=2).fit(WORDS).transform(NEW)
    assert as_dict(encoded) == {"word_length": [2, -1, 0, 3], "word_rows": [4, 0, 1, 1]}


@pytest.mark.parametrize(
    ("naming", "expected"),
    [({}, ["word_0", "word_1"]), ({"named_after": [1, 3]}, ["word_bb", "word_missing"])],
)
def test_outputs_without_suffixes_are_named(naming, expected):
    kind = with_codebook(lambda levels: lw.Codebook(np.ones((levels.size, 2)), **naming))
    assert names(kind().fit_transform(WORDS)) == expected


def test_the_rare_group_and_missing_are_the_last_levels():
    seen = []

    def codebook(levels):
        seen.append((levels.names, levels.counts.tolist()))
        return lw.Codebook(range(levels.size), unseen=-1)

    encoder = with_codebook(codebook)(min_count=2).fit(WORDS)
    assert seen == [(["a", "bb", "(rare)", None], [3, 2, 1, 1])]
    assert as_dict(encoder.transform(NEW)) == {"word": [1, -1, 3, 2]}


def test_the_shared_parameters_apply():
    encoded = Length(missing="nan", unknown="nan").fit(WORDS).transform(NEW)
    np.testing.assert_array_equal(matrix(encoded).ravel(), [2, np.nan, np.nan, 3])
    assert Length(dtype="int8").fit_transform(WORDS)["word"].type == pa.int8()
    with pytest.raises(lw.UnseenLevelError):
        Length(unknown="error").fit(WORDS).transform(NEW)


def test_an_ordering_and_the_way_back():
    kind = with_codebook(
        lambda levels: lw.Codebook(2 ** np.arange(levels.size), invertible=True),
        ordering="required",
    )
    table, encoder = pa.table({"risk": ["high", "low", "medium"]}), kind()
    encoded = encoder.fit_transform(table)
    assert as_dict(encoded) == {"risk": [4, 1, 2]}
    assert as_dict(encoder.inverse_transform(encoded)) == as_dict(table)


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (lw.Codebook([1, 2, 3]), r'"word" has values of shape \(3,\), for 4 levels'),
        (lw.Codebook(1), r"shape \(\)"),
        (lw.Codebook({"a": 1}), "numbers as values="),
        (lw.Codebook(list("abcd")), "numbers as values="),
        (lw.Codebook(range(4), unseen=[0, 0]), "1 output, but unseen="),
        (lw.Codebook(np.ones((4, 2)), suffixes="ab"), "2 outputs, but suffixes= names 1"),
        (lw.Codebook(np.eye(4), named_after=[0, 1]), "4 outputs, but named_after= names 2"),
        (lw.Codebook(range(4), named_after=[4]), "from 0 to 3 as named_after="),
        (lw.Codebook(range(4), reference="a"), "from 0 to 3 as reference="),
        (lw.Codebook(range(4), dtype="str"), "dtype='str'"),
        ([1, 2, 3, 4], "must return a levelwise.Codebook, not list"),
    ],
)
def test_a_wrong_codebook_is_explained(made, message):
    with pytest.raises(lw.ParameterError, match=message):
        with_codebook(lambda levels: made)().fit(WORDS)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"__init__": lambda self, power=1: None}, "annotated attribute"),
        ({"missing": "ignore"}, "`missing: str = 'ignore'`"),
        ({"method": "onehot"}, "name of a built-in method"),
        ({"ordering": "alphabetical"}, "ordering='alphabetical'"),
    ],
)
def test_a_wrong_class_is_explained(attributes, message):
    with pytest.raises(lw.ParameterError, match=message):
        with_codebook(lambda levels: lw.Codebook(levels.counts), **attributes)().fit(WORDS)


@pytest.mark.parametrize("method", ["length", Length(), {"word": "length"}, {"word": Length()}])
def test_in_a_table(method):
    assert as_dict(lw.TableEncoder(methods=method).fit(WORDS).transform(NEW))["word"] == [
        2,
        0,
        0,
        3,
    ]


def test_a_class_in_methods_is_explained():
    with pytest.raises(lw.ParameterError, match=r"write Length\(\)"):
        lw.TableEncoder(methods=Length).fit(WORDS)


def test_by_name_it_takes_the_tables_parameters_but_keeps_its_own():
    class Smoothed(lw.LevelEncoder):
        smoothing: float = 10

        def codebook(self, levels):
            return lw.Codebook(levels.counts + self.smoothing)

    encoder = lw.TableEncoder(methods="smoothed", max_levels=2, smoothing=1)
    assert as_dict(encoder.fit_transform(WORDS))["word"] == [13, 13, 13, 11, 13, 13, 13]


def test_a_name_means_the_latest_definition():
    kinds = [with_codebook(lambda own, n=n: lw.Codebook([n] * 4), method="again") for n in (1, 2)]
    assert as_dict(lw.TableEncoder(methods=kinds[0].method).fit_transform(WORDS))["word"][0] == 2


@pytest.mark.parametrize("method", ["shape", Shape()])
def test_clone_and_grid_search(method):
    pytest.importorskip("sklearn")
    from sklearn.base import clone
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import Pipeline

    assert clone(Shape(power=3).fit(WORDS)).get_params()["power"] == 3
    rows = np.array([4, 8, 16, 32, 64])
    X, y = np.repeat(list("abcde"), rows)[:, None], np.repeat(rows, rows) ** 2.0
    pipeline = Pipeline([("e", lw.TableEncoder(methods=method)), ("m", LinearRegression())])
    everything = [(np.arange(len(y)), np.arange(len(y)))]
    search = GridSearchCV(pipeline, {"e__methods__power": [1, 2, 3]}, cv=everything).fit(X, y)
    assert search.best_params_ == {"e__methods__power": 2}


def test_compare_takes_its_name(sales):
    pytest.importorskip("sklearn")
    losses = records(lw.compare(sales, "y", ["length", "count"], cv=2))
    assert (losses[0]["model"], losses[0]["method"]) == ("linear", "length")


@pytest.mark.parametrize("n", [1, 2, 5])
@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("how", ["folds", "time", "hierarchy", "interactions"])
def test_any_number_of_supervised_outputs_is_held_out(sales, n, classes, how):
    y = sales["y"].to_numpy()
    y = np.where(y > 4, "yes", "no") if classes else y
    X = pa.table({"word": sales["word"], "side": ["l", "r", "r"] * 100})
    parameters = {
        "hierarchy": {"hierarchy": {"word": "side"}},
        "interactions": {"interactions": [("word", "side")]},
    }.get(how, {})
    time = np.arange(300) if how == "time" else None
    means = matrix(lw.TargetEncoder(**parameters).fit_transform(X, y, time=time))
    encoded = Multiples(n=n, **parameters).fit_transform(X, y, time=time)
    np.testing.assert_allclose(matrix(encoded), np.kron(means, np.arange(1, n + 1)))
    assert names(encoded)[0] == ("word" if n == 1 else "word_0")


def test_supervised_outputs_may_be_read_only(sales):
    class Prior(lw.SupervisedEncoder):
        def outputs(self, estimates, prior, target):
            return np.broadcast_to(prior, estimates.shape)

    np.testing.assert_allclose(matrix(Prior().fit_transform(sales, "y")), np.mean(sales["y"]))


def test_wrong_supervised_outputs_are_explained(sales):
    class Flat(lw.SupervisedEncoder):
        def outputs(self, estimates, prior, target):
            return estimates[0]

    class Misnamed(Multiples):
        def suffixes(self, target):
            return ["once"]

    with pytest.raises(lw.ParameterError, match=r"Flat\.outputs gave the shape"):
        Flat().fit(sales, "y")
    with pytest.raises(lw.ParameterError, match="3 outputs, but its suffixes name 1"):
        Misnamed().fit(sales, "y")


def test_a_table_reads_the_target_as_classes_for_an_encoder_that_needs_them():
    class Shares(lw.SupervisedEncoder):
        def target_task(self):
            return "classification"

        def outputs(self, estimates, prior, target):
            return estimates

    encoder = lw.TableEncoder(methods=Shares()).fit(WORDS, [100, 200, 300, 100, 200, 300, 100])
    assert encoder.task_ == "classification"


@pytest.mark.parametrize("in_table", [False, True])
def test_by_default_a_few_whole_numbers_are_a_quantity(in_table):
    encoder = Multiples(n=2, smoothing=0)
    encoder = lw.TableEncoder(methods=encoder) if in_table else encoder
    encoder.fit(WORDS, [1, 2, 3, 1, 2, 5, 1])
    assert encoder.transform_row({"word": "a"}) == pytest.approx({"word_0": 3, "word_1": 6})


each_kind = pytest.mark.parametrize("kind", [Shape, Multiples])


@each_kind
def test_batches_give_the_same(kind, sales, folder, small_batches):
    pq.write_table(sales, "sales.parquet", row_group_size=40)
    streamed = kind().fit_transform("sales.parquet", "y").read_all()
    np.testing.assert_allclose(matrix(streamed), matrix(kind().fit_transform(sales, "y")))
    resumed = reloaded(kind().partial_fit(sales[:100], "y"), folder).partial_fit(sales[100:], "y")
    expected = kind().fit(sales, "y").transform(NEW)
    np.testing.assert_allclose(matrix(resumed.transform(NEW)), matrix(expected))


@each_kind
@pytest.mark.parametrize("where", ["row", "pickle", "duckdb", "onnx"])
def test_the_numbers_are_the_same_everywhere(kind, where, sales):
    encoder = kind().fit(sales, "y")
    new = pa.table({"word": ["ww", "never seen", None, "WWW"]})
    if where == "row":
        found = [list(encoder.transform_row(row).values()) for row in records(new)]
    elif where == "pickle":
        found = matrix(pickle.loads(pickle.dumps(encoder)).transform(new))
    else:
        found = targets.BY_NAME[where]().encode(encoder, new)
    np.testing.assert_array_equal(found, matrix(encoder.transform(new)))


@pytest.mark.xdist_group("spark")
@pytest.mark.parametrize(
    "encoder", [Shape(), Multiples(), lw.TableEncoder(methods={"word": Multiples()})], ids=repr
)
def test_spark_needs_no_class_on_its_workers(encoder, sales, spark):
    encoded = encoder.fit_transform(spark.createDataFrame(sales), "y").drop("y").toArrow()
    np.testing.assert_allclose(matrix(encoded), matrix(encoder.fit_transform(sales, "y")))


def test_loading_gives_the_class_and_its_parameters(tmp_path):
    class Weighted(Shape):
        weights: dict | None = None

    loaded = reloaded(Weighted(power=2, weights={("a", 1): 0.5}).fit(WORDS), tmp_path)
    assert (type(loaded), loaded.power, loaded.weights) == (Weighted, 2, {("a", 1): 0.5})


def test_a_subclass_is_saved_as_the_built_in_unless_it_changes_the_numbers(tmp_path):
    class Helpful(lw.OneHotEncoder):
        pass

    class Changed(lw.OneHotEncoder):
        def codebook(self, levels):
            return lw.Codebook(levels.counts)

    assert type(reloaded(Helpful().fit(WORDS), tmp_path)) is lw.OneHotEncoder
    assert type(reloaded(Changed().fit(WORDS), tmp_path)) is Changed


def test_a_parameter_that_a_file_cannot_hold_is_never_replaced(tmp_path):
    class Measured(lw.LevelEncoder):
        measure: Callable = len
        most: float = math.inf

        def codebook(self, levels):
            return lw.Codebook([min(self.measure(n or "?"), self.most) for n in levels.names])

    assert as_dict(reloaded(Measured().fit(WORDS), tmp_path).fit_transform(NEW))["word"][0] == 2
    loaded = reloaded(Measured(measure=lambda name: ord(name[0])).fit(WORDS), tmp_path)
    assert loaded.transform_row({"word": "a"}) == {"word": 97}
    with pytest.raises(lw.ParameterError, match="could not hold measure="):
        loaded.partial_fit(WORDS)


def test_a_file_outlives_a_change_of_the_parameters(tmp_path):
    Shape(power=2).fit(WORDS).save(tmp_path / "shape.json")
    Shape.method, Length.method = "gone", "shape"
    try:
        loaded = lw.load(tmp_path / "shape.json")
    finally:
        Shape.method, Length.method = "shape", "length"
    assert loaded.transform_row({"word": "a"}) == {"word_length": 1, "word_rows": 9}


WITHOUT_THE_CLASS = """
import levelwise as lw

for path in ("alone.json", "inside.json"):
    encoder = lw.load(path)
    print(list(encoder.transform_row({"word": "a"}).values()))
    encoder.save(path)
    try:
        encoder.partial_fit({"word": ["a"]})
    except lw.ParameterError as error:
        print(str(error).split(",")[0])
"""


def test_a_process_without_the_class_does_all_but_fit(folder):
    Shape(power=2).fit(WORDS).save("alone.json")
    lw.TableEncoder(methods={"word": Shape(power=2)}).fit(WORDS).save("inside.json")
    said = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_CLASS], text=True)
    assert said.splitlines() == ["[1.0, 9.0]", 'Fitting needs the class with method = "shape"'] * 2
    assert lw.load("alone.json").power == lw.load("inside.json").methods["word"].power == 2


def test_unseen_does_not_guess_what_a_custom_encoder_gives():
    (row,) = records(Length().fit(WORDS).unseen(NEW))
    assert row["encoded_as"] == "what length gives an unseen value"
