"""`TableEncoder(model=...)`: a raw table, ready for that model."""

import datetime as dt
import json

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import as_dict, job_titles, matrix, names, quietly, records

import levelwise as lw

MODELS = ["linear", "trees", "embedding"]


def raw(n_rows=1500, seed=0):
    """Every sort of column that stops a model, and a target that most of them move."""
    titles, worth, rng = job_titles(n_rows, seed)
    day, grade = rng.integers(700, size=n_rows), rng.integers(3, size=n_rows)
    income, age = rng.lognormal(10, 1.5, n_rows), rng.normal(40, 10, n_rows)
    y = 1000 * (worth + day / 300 + grade + np.log(income) / 2 + rng.normal(size=n_rows))
    gaps = rng.random((3, n_rows)) < 0.05
    table = {
        "job": titles,
        "hired": pa.array(day.astype("datetime64[D]"), mask=gaps[0]),
        "seen": [
            f"{dt.datetime(2020, 1, 1) + dt.timedelta(hours=int(h)):%Y-%m-%d %H:%M}"
            for h in rng.integers(9000, size=n_rows)
        ],
        "grade": pa.array(np.array(["low", "medium", "high"])[grade], mask=gaps[1]),
        "income [USD]": income,
        "age": pa.array(age, mask=gaps[2]),
        "ratio": np.where(age > 60, np.inf, age / 50),
        "member": rng.random(n_rows) < 0.3,
        "same": np.ones(n_rows),
    }
    return pa.table(table), y


ORDER = {"grade": ["low", "medium", "high"]}
STRANGE = {
    "job": ["astronaut", None],
    "hired": [dt.date(2100, 1, 1), None],
    "seen": [None, "1900-01-01 00:00"],
    "grade": ["other", None],
    "income [USD]": [1e12, None],
    "age": [-np.inf, None],
    "ratio": [None, 0.5],
    "member": [None, True],
    "same": [5.0, None],
}


def why_of(encoder):
    return {row["name"]: row["why"] for row in records(encoder.describe())}


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_linear_features_are_finite_and_of_like_scale(n_classes):
    table, y = raw()
    y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y
    encoder = lw.TableEncoder(model="linear", order=ORDER)
    train = matrix(encoder.fit_transform(table, y))
    with quietly():
        new = matrix(encoder.transform(pa.table(STRANGE)))
    assert np.abs(train.mean(0)).max() < 3
    assert train.std(0).max() < 4
    assert np.abs(new).max() < 40


def test_numbers_are_standardised_filled_flagged_and_tamed():
    table, _ = raw(5000)
    result = as_dict(lw.TableEncoder(model="linear").fit_transform(table.select([4, 5])))
    assert list(result) == ["income (USD)", "age", "age_missing"]
    age = table["age"].to_numpy()
    assert_array_equal(result["age_missing"], np.isnan(age))
    assert_allclose(result["age"], np.nan_to_num(stats.zscore(age, nan_policy="omit")), atol=0.03)
    tamed = result["income (USD)"]
    assert np.corrcoef(tamed, np.log(table["income [USD]"]))[0, 1] > 0.99
    assert (np.mean(tamed), np.std(tamed)) == pytest.approx((0, 1), abs=0.02)


def test_trees_get_numbers_as_they_are():
    table, y = raw()
    result = lw.TableEncoder(model="trees").fit_transform(table, y)
    assert result["age"].equals(table["age"])
    assert_array_equal(result["income (USD)"], table["income [USD]"])
    assert np.isfinite(result["ratio"].to_numpy().astype(np.float32)).all()


def test_embedding_codes_start_at_one_and_rare_or_unseen_is_zero():
    pets = {"pet": ["dog", "cat", "dog", "emu", "cat", None, None], "age": [1.0, 2, 3, 4, 5, 6, 7]}
    encoder = lw.TableEncoder(model="embedding")
    result = encoder.fit_transform(pets)
    assert result["pet"].to_pylist() == [2, 1, 2, 0, 1, 3, 3]
    assert result["pet"].type == pa.int64()
    assert encoder.cardinalities_ == {"pet": 4}
    assert_allclose(result["age"], stats.zscore(pets["age"]), atol=0.01)
    with quietly():
        assert encoder.transform_row({"pet": "yak", "age": 4})["pet"] == 0
    assert lw.TableEncoder(model="embedding", min_count=1).fit(pets).cardinalities_ == {"pet": 5}


@pytest.mark.parametrize("model", [None, *MODELS])
def test_a_row_a_loaded_encoder_and_a_sparse_result_agree(model, tmp_path):
    table, y = raw(800)
    new = pa.concat_tables([raw(5, seed=1)[0], pa.table(STRANGE).cast(table.schema)])
    encoder = lw.TableEncoder(model=model, order=ORDER).fit(table, y)
    encoder.save(tmp_path / "saved.json")
    with quietly():
        whole = matrix(encoder.transform(new))
        rows = [list(encoder.transform_row(row).values()) for row in new.to_pylist()]
        loaded = lw.load(tmp_path / "saved.json").transform(new)
        sparse = encoder.set_params(sparse=True).fit(table, y).transform(new)
    assert_array_equal(np.array(rows, float), whole)
    assert_array_equal(matrix(loaded), whole)
    assert sparse.format == "csr"
    assert_array_equal(sparse.toarray(), whole)


def test_what_the_user_sets_outranks_the_model():
    table, y = raw()
    methods = {"age": "passthrough", "grade": "label"}
    encoder = lw.TableEncoder(model="linear", methods=methods, joint=False, ngrams=False)
    result = encoder.fit_transform(table, y)
    assert result["age"].equals(table["age"])
    assert set(result["grade"].to_pylist()) == {0, 1, 2, 3}
    assert not [name for name in names(result) if "score" in name]


def test_text_is_read_only_where_it_says_something():
    titles, worth, rng = job_titles(3000)
    words = [" ".join(rng.choice(list("abcdefgh"), 12)) for _ in range(1000)]
    table = {"job": titles, "noise": rng.choice(words, 3000), "few": [t.split()[1] for t in titles]}
    encoder = lw.TableEncoder(model="trees").fit(table, worth + rng.normal(size=3000))
    assert [name for name in why_of(encoder) if "text" in name] == ["job_text_score"]
    assert "n-grams" in as_dict(encoder.summary())["why"][0]


def test_free_text_is_a_feature_but_a_serial_number_never_is():
    titles, worth, rng = job_titles(2000)
    order = np.argsort(worth)  # As when rows were numbered after they were sorted by the target.
    table = {
        "note": [f"{title} {rng.integers(10**6)}" for title in titles[order]],
        "ticket": [f"T{n:05}" for n in range(2000)],
    }
    with pytest.warns(lw.LeftOutWarning, match="ticket"):
        encoder = lw.TableEncoder(model="trees").fit(table, worth[order] + rng.normal(size=2000))
    assert list(encoder.left_out_) == ["ticket"]
    assert why_of(encoder)["note_score"].startswith("free text")


def test_whole_numbers_become_codes_only_where_they_behave_so():
    rng = np.random.default_rng(0)
    team, steps, noise = rng.integers(200, size=(3, 6000))
    y = rng.normal(size=200)[team] + np.sin(steps / 20) + 2 * (steps > 77) + rng.normal(size=6000)
    encoder = lw.TableEncoder(model="trees").fit({"team": team, "steps": steps, "noise": noise}, y)
    assert [name for name in why_of(encoder) if "code" in name] == ["team_as_code"]


@pytest.mark.parametrize("classes", [False, True])
def test_noise_earns_no_feature(classes):
    for seed in range(3):
        table, _ = raw(seed=seed)
        rng = np.random.default_rng(seed)
        y = rng.random(1500) < 0.3 if classes else rng.normal(size=1500)
        added = lw.TableEncoder(model="trees").fit(table, y).get_feature_names_out()
        assert not [name for name in added if "score" in name or "_x_" in name or "code" in name]


def test_a_day_has_its_own_effect_and_a_future_day_no_warning():
    rng = np.random.default_rng(0)
    day = rng.integers(200, size=4000)
    weather = rng.normal(size=200)
    dates = np.datetime_as_string(np.arange(19_000, 19_400).astype("datetime64[D]"))
    encoder = lw.TableEncoder(model="linear")
    encoder.fit({"date": dates[day]}, weather[day] + rng.normal(size=4000))
    scores = encoder.transform({"date": dates})["joint_score"].to_numpy()
    assert np.corrcoef(scores[:200], weather)[0, 1] > 0.95
    assert np.abs(scores[200:]).max() < 0.5


@pytest.mark.parametrize("model", MODELS)
def test_a_model_needs_no_target_and_then_streams(model):
    table, _ = raw()
    expected = lw.TableEncoder(model=model).fit(table)
    encoder = lw.TableEncoder(model=model).partial_fit(table[:700]).partial_fit(table[700:])
    assert_allclose(matrix(encoder.transform(table)), matrix(expected.transform(table)), atol=0.05)


def test_mistakes_name_the_remedy():
    table, y = raw(200)
    with pytest.raises(lw.ParameterError, match='"linear", "trees", "embedding"'):
        lw.TableEncoder(model="forest").fit(table, y)
    with pytest.raises(lw.ParameterError, match="joint=False"):
        lw.TableEncoder(model="trees").partial_fit(table, y)
    encoder = lw.TableEncoder(model="linear").fit(table.select(["age"]), y)
    with pytest.raises(lw.DataError, match=r'"age".*row 2.*"old"'):
        encoder.transform({"age": ["31", "old"]})


def models_for(model, classes):
    linear = pytest.importorskip("sklearn.linear_model")
    if model == "linear":
        return [linear.LogisticRegression(max_iter=1000) if classes else linear.Ridge()]
    ensemble, lightgbm = map(pytest.importorskip, ["sklearn.ensemble", "lightgbm"])
    xgboost, kind = pytest.importorskip("xgboost"), "Classifier" if classes else "Regressor"
    return [
        getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=15),
        getattr(lightgbm, f"LGBM{kind}")(n_estimators=15, verbose=-1, n_jobs=1),
        getattr(xgboost, f"XGB{kind}")(n_estimators=15, n_jobs=1),
    ]


def scores_of(table, y, model, classes):
    from sklearn.pipeline import make_pipeline

    cut = 3 * len(y) // 4
    for last in models_for(model, classes):
        pipeline = make_pipeline(lw.TableEncoder(model=model), last)
        with quietly():
            yield pipeline.fit(table[:cut], y[:cut]).score(table[cut:], y[cut:])


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_a_raw_table_goes_through_its_models(model, make_table):
    table, y = raw(1000)
    table = make_table(table.to_pydict())
    if isinstance(table, pa.Table):
        pytest.skip("not every booster takes a pyarrow table")
    assert min(scores_of(table, y, model, classes=False)) > 0.45


TARGETS = {"adult": "income", "ames": "SalePrice", "credit": "Status", "default": "default"}
TARGETS |= {"diamonds": "price", "duncan": "prestige", "insurance": "Claims", "npk": "yield"}
TARGETS |= {"penguins": "species", "prestige": "prestige", "salaries": "salary"}
TARGETS |= {"ucb_admissions": "Freq", "warpbreaks": "breaks"}


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_every_real_table_goes_through_its_models(model, shared):
    pd = pytest.importorskip("pandas")
    tables = [(pd.read_csv(shared / "data" / f"{name}.csv"), own) for name, own in TARGETS.items()]
    for spec in json.loads((shared / "quality" / "manifest.json").read_text()):
        tables.append((pd.read_parquet(shared / "quality" / spec["file"]), spec["target"]))
    for table, target in tables:
        table = table.sample(min(len(table), 1000), random_state=0)
        y = table.pop(target)
        classes = y.dtype.kind not in "if" or y.nunique() == 2
        y = pd.factorize(y)[0] if classes else y.to_numpy()
        assert np.isfinite(list(scores_of(table, y, model, classes))).all()
