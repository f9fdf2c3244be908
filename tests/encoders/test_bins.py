"""`bins=` cuts numbers into ordered levels, by every road that an encoder has."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import as_dict, encoder_for, matrix, quietly, records

import levelwise as lw
from levelwise.encoders.policy import Policy
from levelwise.frames.frame import Frame

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

METHODS = ["onehot", "dummy", "polynomial", "label", "ordinal", "thermometer", "binary", "count"]
METHODS += ["target", "response", "woe"]
NAMES = ["<=3", "(3, 7.5]", ">7.5"]


def table(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(5, 3, n_rows)
    x[::17] = np.nan
    city, y = rng.choice(list("abc"), n_rows), rng.integers(2, size=n_rows)
    return pd.DataFrame({"x": x, "city": city, "y": y})


def named(rows):
    """With the column cut by pandas."""
    return rows.assign(x=pd.cut(rows.x, [-np.inf, 3, 7.5, np.inf], labels=NAMES))


@pytest.mark.parametrize(("n_rows", "n_bins"), [(10, 4), (997, 7), (4096, 100)])
def test_quantile_bins_are_those_of_pandas(n_rows, n_bins):
    x = np.random.default_rng(0).lognormal(size=n_rows)
    found = lw.LabelEncoder(bins=n_bins).fit_transform(x)
    assert_array_equal(found, pd.qcut(x, n_bins, labels=False))


@pytest.mark.parametrize("method", METHODS)
def test_bins_encode_as_an_ordered_category_does(method):
    rows = table()
    binned = encoder_for(method, bins=[3, 7.5], columns="x")
    plain = encoder_for("onehot" if method == "label" else method, columns="x")
    with quietly():
        found = matrix(binned.fit_transform(rows[["x", "y"]], "y"))
        expected = matrix(plain.fit_transform(named(rows)[["x", "y"]], "y"))
    assert_allclose(found, expected.argmax(1)[:, None] if method == "label" else expected)
    assert binned.levels_["x"][:3] == NAMES


@pytest.mark.parametrize("held_out", ["groups", "time"])
@pytest.mark.parametrize(
    "settings",
    [{"hierarchy": {"city": "x"}}, {"hierarchy": {"x": "city"}}, {"interactions": [("x", "city")]}],
)
def test_bins_compose_with_the_supervised_options(settings, held_out):
    rows, given = table(), {held_out: np.arange(400) // 8}
    binned, plain = lw.TargetEncoder(bins=[3, 7.5], **settings), lw.TargetEncoder(**settings)
    found = binned.fit_transform(rows, "y", **given)
    assert_allclose(found, plain.fit_transform(named(rows), "y", **given))
    new = table(10, seed=1)
    served = [list(binned.transform_row(row).values()) for row in new.to_dict("records")]
    assert_allclose(served, plain.transform(named(new)))


@pytest.mark.parametrize(
    ("x", "names"),
    [
        ([0] * 95 + [1, 2, 3, 4, 5], ["<=0", ">0"]),
        ([1, 2] + [9] * 98, ["<=2", ">2"]),
        ([4.5] * 9, ["any"]),
        ([np.inf, -np.inf], ["any"]),
        ([0.123456, 0.987654], ["<=0.124", ">0.124"]),
    ],
)
def test_ties_give_fewer_bins_and_no_empty_one(x, names):
    levels = lw.OneHotEncoder(bins=4).fit({"x": x}).state_.levels["x"]
    assert levels.names == names
    assert levels.counts.all()


@pytest.mark.parametrize("min_count", [None, 1])
def test_no_number_is_unseen(min_count):
    encoder = lw.LabelEncoder(bins=[0, 10, 20], unknown="error", min_count=min_count)
    encoder.fit({"x": [5, 15]})
    new = {"x": [-np.inf, 10, 10.5, 1e300, np.inf]}
    expected = [0, 0, 1, 1, 1] if min_count else [0, 1, 2, 3, 3]
    assert as_dict(encoder.transform(new))["x"] == expected
    assert len(encoder.unseen(new)) == 0
    with pytest.raises(lw.UnseenLevelError):
        encoder.transform({"x": [None]})


def test_missing_follows_its_parameter():
    rows = {"x": [1, None, 9]}
    assert lw.LabelEncoder(bins=2).fit(rows).levels_ == {"x": ["<=1", ">1", None]}
    found = lw.LabelEncoder(bins=2, missing="nan").fit_transform(rows)
    assert_array_equal(found["x"], [0, np.nan, 1])
    with pytest.raises(lw.DataError, match="missing in 1 row"):
        lw.LabelEncoder(bins=2, missing="error").fit(rows)


def test_the_inverse_summary_and_drift_go_by_bin():
    encoder = lw.DummyEncoder(bins=[3, 7.5], reference={"x": ">7.5"}).fit({"x": [1, 5, 6, 9]})
    encoded = encoder.transform({"x": [3, 4, 80]})
    assert as_dict(encoded) == {"x_le3": [1, 0, 0], "x_(3; 7.5)": [0, 1, 0]}
    assert as_dict(encoder.inverse_transform(encoded)) == {"x": NAMES}
    assert "cut into 3 bins" in records(encoder.summary())[0]["why"]
    (drift,) = records(encoder.drift({"x": [0, 2, 4, 70]}))
    assert (drift["unseen"], drift["psi"]) == (0, pytest.approx(np.log(2) / 2))


def test_each_column_has_its_own_setting():
    rows = {"a": range(4), "b": range(4), "c": range(4), "word": list("wxyz")}
    levels = lw.LabelEncoder(bins={"a": [0], "b": None, "*": 2}).fit(rows).levels_
    assert list(levels.values()) == [["<=0", ">0"], list("0123"), ["<=1", ">1"], list("wxyz")]


@pytest.mark.parametrize("bins", [1, True, 2.5, "ten", [], [2, 1], [1, 1], [np.nan], {"x": ["1"]}])
def test_a_bad_setting_is_refused(bins):
    with pytest.raises(lw.ParameterError, match="bins="):
        lw.OneHotEncoder(bins=bins).fit({"x": [1, 2]})


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lw.OneHotEncoder(bins={"city": 3}), "Only numbers can be binned"),
        (lw.OneHotEncoder(["city"], bins={"x": 3}), "but columns= does not"),
        (lw.OneHotEncoder(bins={"y": 3}, order={"y": [0, 1]}), "their own order"),
        (lw.MultiHotEncoder(bins=3), "single numbers"),
    ],
)
def test_a_column_that_cannot_be_binned_is_refused(encoder, message):
    with pytest.raises(lw.LevelwiseError, match=message):
        encoder.fit(table())


def test_weight_of_evidence_bins_amounts_but_not_categories():
    rng = np.random.default_rng(0)
    codes, y = rng.integers(30, size=2000), rng.integers(2, size=2000)
    rows = pd.DataFrame({"x": rng.normal(size=2000), "few": codes % 20, "many": codes % 21})
    rows = rows.assign(store_id=codes, kind=pd.Categorical(codes))
    encoder = lw.WoEEncoder().fit(rows, y)
    assert [len(own) for own in encoder.levels_.values()] == [10, 20, 10, 30, 30]
    assert encoder.information_value().information_value[0] < 0.1
    assert len(lw.WoEEncoder(bins=None).fit(rows, y).levels_["x"]) == 2000
    asked = lw.WoEEncoder(bins={"store_id": 3, "kind": 2}).fit(rows, y)
    assert [len(own) for own in asked.levels_.values()] == [10, 20, 10, 3, 2]


def test_a_bin_without_rows_has_no_evidence():
    encoder = lw.WoEEncoder(bins=[-100, 5]).fit(table()[["x", "y"]], "y")
    assert encoder.transform_row({"x": -200}) == {"x": pytest.approx(0)}
    assert 0 <= encoder.information_value().information_value[0] < 0.1


@pytest.mark.parametrize("copies", [1, 3])
def test_a_target_that_is_noise_does_not_leak(copies):
    rows = table(1500)
    repeated = pd.concat([rows] * copies, ignore_index=True)
    encoded = lw.TargetEncoder(bins=500, smoothing=1).fit_transform(repeated, "y")
    assert abs(np.corrcoef(encoded.x[:1500], rows.y)[0, 1]) * np.sqrt(1500) < 4.5


def test_files_and_lazy_tables_give_what_the_table_gives(tmp_path):
    rows = pa.table(table(20_000))
    pq.write_table(rows, tmp_path / "rows.parquet", row_group_size=3000)
    pl.from_arrow(rows).write_csv(tmp_path / "rows.csv")
    whole, new = lw.WoEEncoder().fit(rows, "y"), table(50, seed=1)
    for source in (tmp_path / "rows.parquet", tmp_path / "rows.csv", pl.from_arrow(rows).lazy()):
        streamed = lw.WoEEncoder().fit(source, "y")
        assert streamed.levels_ == whole.levels_
        assert_allclose(streamed.transform(new), whole.transform(new), atol=1e-12)


def test_partial_fit_keeps_the_first_edges_also_once_saved(tmp_path):
    encoder = lw.CountEncoder(bins=2).partial_fit({"x": [None]}).partial_fit({"x": [1, 2, 3, 4]})
    encoder.save(tmp_path / "bins.json")
    encoder = lw.load(tmp_path / "bins.json").partial_fit({"x": [7, 8, 9]})
    assert encoder.levels_ == {"x": ["<=2", ">2", None]}
    assert as_dict(encoder.transform({"x": [0, 50, None]}))["x"] == [2, 5, 1]
    quantiles = encoder.fit_result_.stats.quantiles["x"]
    assert (quantiles.n_finite, quantiles.n_missing, quantiles.high) == (7, 1, 9)


def test_a_policy_can_ask_for_quantiles(monkeypatch):
    monkeypatch.setattr(Policy, "summarised", lambda self, inputs, batch: ["x"])
    rows, encoder = table(), lw.OneHotEncoder(["city"])
    stats = encoder.partial_fit(rows[:100]).partial_fit(rows[100:]).fit_result_.stats
    assert stats.quantiles["x"].at(0.5) == np.nanquantile(rows.x, 0.5, method="lower")


def test_many_numbers_are_neither_spelt_nor_saved(monkeypatch, tmp_path):
    x = np.random.default_rng(0).normal(size=200_000)
    monkeypatch.setattr(Frame, "factor", None)
    encoder = lw.OrdinalEncoder(bins=10)
    codes = encoder.fit_transform(x)
    assert_array_equal(codes, np.digitize(x, encoder.state_.levels["x0"].bins.edges, right=True))
    assert_allclose(np.bincount(codes.astype(int)), 20_000, rtol=0.03)
    encoder.save(tmp_path / "bins.json")
    assert (tmp_path / "bins.json").stat().st_size < 250_000


@pytest.mark.parametrize("method", METHODS)
def test_a_row_gets_what_a_batch_gets(method):
    encoder = encoder_for(method, bins=[3, 7.5]).fit(table()[["x", "y"]], "y")
    cells = [3, 3.0000001, np.float32(7.5), np.int8(4), -np.inf, 10**400, "8", None, float("nan")]
    for cell in cells:
        expected = matrix(encoder.transform({"x": [cell]}))[0]
        assert_array_equal(list(encoder.transform_row({"x": cell}).values()), expected)
    with pytest.raises(lw.DataError, match="must hold numbers"):
        encoder.transform_row({"x": "tall"})
