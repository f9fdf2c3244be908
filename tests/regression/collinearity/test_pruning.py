import re
from functools import partial
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import as_dict, matrix, names, quietly

import levelwise as lw


@pytest.fixture
def houses():
    rng = np.random.default_rng(0)
    city = rng.choice(list("abc"), 300, p=[0.02, 0.58, 0.4])
    up, down, age = rng.normal(size=(3, 300))
    return {
        "zone": np.where(city == "c", "s", "n").tolist(),
        "city": city.tolist(),
        "up": up,
        "down": down,
        "total": up + down,
        "age": age,
        "wear": age + 0.2 * rng.normal(size=300) + 0.1 * up,
        "one": np.ones(300),
    }


def test_aliases_go_first_and_then_the_worst_term(houses, make_table):
    table, pruner = make_table(houses), lw.CollinearityPruner()
    pruned = pruner.fit_transform(table)
    assert type(pruned) is type(table)
    assert names(pruned) == list(pruner.get_feature_names_out()) == ["city", "up", "down", "age"]
    assert as_dict(pruned)["city"] == houses["city"]
    dropped = as_dict(pruner.dropped_)
    assert dropped["column"] == ["one", "zone", "total", "wear"]
    assert dropped["why"][1] == 'it follows exactly from "city"'
    assert dropped["why"][3].startswith("its VIF would be 2")
    assert as_dict(pruner.summary())["kept"] == [name in names(pruned) for name in houses]


def test_it_drops_what_refitting_after_each_drop_would():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 25)) + 0.6 * rng.normal(size=(200, 25))
    live = list(range(25))
    while (vif := np.linalg.inv(np.corrcoef(X[:, live].T)).diagonal()).max() > 4:
        del live[vif.argmax()]
    pruner = lw.CollinearityPruner(4).fit(X)
    assert list(pruner.get_support(indices=True)) == live
    np.testing.assert_array_equal(pruner.transform(X), X[:, live])


def test_kept_columns_stay_and_others_go_in_their_place(houses):
    table = pa.table(houses)
    kept = lw.CollinearityPruner(keep=["total", "wear", "zone"]).fit_transform(table)
    assert names(kept) == ["zone", "up", "total", "wear"]
    with pytest.warns(lw.LevelwiseWarning, match='only because keep=.*"age".*"wear"'):
        lw.CollinearityPruner(keep=["age", "wear"]).fit(table)


def test_a_factor_is_judged_whole_whatever_its_reference(houses):
    dummies = lw.DummyEncoder("city", reference="first")
    encoded = dummies.fit_transform(pa.table(houses).select(["city", "up"]))
    assert min(as_dict(lw.collinearity(encoded).columns)["vif"][:2]) > 5
    assert names(lw.CollinearityPruner().fit_transform(encoded)) == ["city_b", "city_c", "up"]


def test_a_one_hot_loses_its_reference_and_unseen_does_not_pose_as_it(houses, tmp_path):
    table, onehot = pa.table(houses).select(["city", "up"]), lw.OneHotEncoder("city")
    lw.CollinearityPruner().fit(onehot.fit_transform(table)).save(tmp_path / "pruner.json")
    pruner = lw.load(tmp_path / "pruner.json")
    with quietly():
        new = onehot.transform(pa.table({"city": ["a", "b", "c", "new"], "up": [0.0] * 4}))
    pruned = pruner.transform(new)
    assert names(pruned) == ["city_a", "city_c", "up"]
    assert matrix(pruned)[:3].tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]
    means = [houses["city"].count(level) / 300 for level in "ac"]
    np.testing.assert_allclose(matrix(pruned)[3, :2], means)
    assert pruner.transform_row(new.to_pylist()[3]) == pytest.approx(pruned.to_pylist()[3])
    assert as_dict(pruner.dropped_)["column"] == ["city_b"]


@pytest.mark.parametrize("onehot", [False, True])
def test_a_level_with_no_complete_row_keeps_its_encoding(onehot):
    garage = ["attached", "none", "port", "port", "port", "attached"] * 5
    built = np.where(np.array(garage) == "none", np.nan, np.sin(range(30)))
    encoder = lw.OneHotEncoder if onehot else partial(lw.DummyEncoder, reference={"g": "none"})
    encoded = encoder("g").fit_transform(pa.table({"g": garage, "built": built}))
    expected = encoded.drop_columns(["g_port"] * onehot)
    pruned = lw.CollinearityPruner().fit_transform(encoded)
    assert names(pruned) == names(expected)
    np.testing.assert_array_equal(matrix(pruned), matrix(expected))


def test_aliases_that_incomplete_rows_hid_are_found_too(cli, tmp_path):
    rng = np.random.default_rng(0)
    none, age = np.arange(90) % 3 == 0, rng.normal(size=90)
    kind, finish = (np.where(none, "no", rng.choice(list(own), 90)) for own in ("ab", "pq"))
    table = pa.table(
        {"kind": kind, "finish": finish, "age": age, "built": pa.array(-age, mask=none)}
    )
    assert names(lw.CollinearityPruner().fit_transform(table)) == ["kind", "age"]
    pq.write_table(table, tmp_path / "in.parquet")
    assert (
        cli("encode", tmp_path / "in.parquet", "-o", tmp_path / "out.parquet", "--max-vif", 5).code
        == 0
    )
    assert lw.collinearity(pq.read_table(tmp_path / "out.parquet")).rank == 4
    assert len(names(pq.read_table(tmp_path / "out.parquet"))) == 3


def test_the_target_is_not_judged_and_does_not_come_out(houses):
    table = pa.table(houses).select(["up", "down", "total"])
    assert names(lw.CollinearityPruner().fit_transform(table, "up")) == ["down", "total"]


@pytest.mark.parametrize("threshold", [0.5, float("nan"), "5"])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(lw.ParameterError, match="at least 1"):
        lw.CollinearityPruner(threshold).fit(np.eye(3))


def test_it_is_a_scikit_learn_transformer(houses):
    pytest.importorskip("sklearn.utils.estimator_checks").check_estimator(lw.CollinearityPruner())
    from sklearn.pipeline import make_pipeline

    frame = pytest.importorskip("pandas").DataFrame(houses)
    onehot = lw.OneHotEncoder(["zone", "city"])
    pipeline = make_pipeline(onehot, lw.CollinearityPruner()).fit(frame)
    assert list(pipeline.get_feature_names_out()) == ["city_a", "city_c", "up", "down", "age"]
    assert lw.collinearity(pipeline.transform(frame)).aliases == []


@pytest.fixture
def encode(houses, tmp_path, cli):
    """Runs `encode --max-vif 5`, and returns its table, its messages and the saved encoder."""
    label = np.random.default_rng(0).choice(["p", "q", "r"], 300)
    pq.write_table(pa.table(houses | {"label": label}), tmp_path / "in.parquet")

    def run(*options):
        paths = [tmp_path / "in.parquet", "-o", tmp_path / "out.parquet"]
        options = ["--target", "label", "--max-vif", 5, "--save", tmp_path / "e.json", *options]
        code, _, err = cli("encode", *paths, *options)
        assert code == 0, err
        encoded = pq.read_table(tmp_path / "out.parquet")
        paths[-1] = tmp_path / "again.parquet"
        assert cli("apply", tmp_path / "e.json", *paths, "--training-rows").code == 0
        assert names(pq.read_table(paths[-1])) == names(encoded)
        return encoded, err, lw.load(tmp_path / "e.json")

    return run


def test_encode_prunes_its_outputs_and_its_saved_encoder(encode, houses):
    encoded, err, encoder = encode()
    assert names(encoded) == ["city_a", "city_c", "up", "down", "age", "label"]
    assert 'it follows exactly from "up" and "down"' in err
    with quietly():
        unseen = encoder.transform_row({"city": "new", "up": 0, "down": 0, "age": 0})
    assert unseen["city_c"] == pytest.approx(houses["city"].count("c") / 300)


def test_encode_keeps_what_it_is_told_to(encode):
    encoded, err, _ = encode("--keep", "wear,AGE")
    assert {"wear", "age"} <= set(names(encoded))
    assert "kept" in err


def test_encode_drops_one_class_of_a_cross_fitted_response(encode, houses, tmp_path):
    options = {"columns": "city", "smoothing": 1}
    encoded, _, _ = encode("--method", "city=response", "--method", "zone=drop", "--smoothing", 1)
    whole = lw.ResponseEncoder(**options).fit_transform(
        lw.read_table(tmp_path / "in.parquet"), "label"
    )
    assert names(encoded)[:3] == ["city_p", "city_q", "up"]
    np.testing.assert_allclose(encoded["city_q"], whole["city_q"])


def centred(table, column, rows):
    """An orthonormal basis of a number, with its mean in the gaps, or of a factor's indicators."""
    values = table[column]
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), np.nanmean(values), values)[:, None]
    else:
        values = values[:, None] == np.unique(values)
    return span(values[rows] - values[rows].mean(0))


def span(columns):
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > 1e-7]


def gvif(table, column, others, rows=slice(None)):
    """GVIF^(1/df), from the angles between a term and the others."""
    own = centred(table, column, rows)
    rest = span(np.hstack([own[:, :0], *(centred(table, c, rows) for c in others if c != column)]))
    sines = np.linalg.svd(own - rest @ (rest.T @ own), compute_uv=False)
    if not len(sines):
        return 1.0
    return np.inf if sines.min() < 1e-7 else np.exp(-2 * np.log(sines).mean())


def rows_with(table, columns):
    return np.all([table[c] == table[c] for c in columns], axis=0)


def is_alias(table, column, others):
    """Whether it follows from the others, needing each, in all the rows that have them."""
    rows = rows_with(table, [column, *others])
    return gvif(table, column, others, rows) == np.inf and all(
        gvif(table, column, set(others) - {c}, rows) < np.inf
        for c in others
        if not rows_with(table, [c]).all()
    )


def fits(table, columns, threshold):
    if any(gvif(table, c, columns) > threshold for c in columns):
        return False
    gappy = [c for c in columns if not rows_with(table, [c]).all()]
    if any(threshold < gvif(table, c, columns, rows_with(table, columns)) < np.inf for c in gappy):
        return False
    whole = [c for c in columns if c not in gappy]
    groups = (group for size in range(len(gappy)) for group in combinations(gappy, size + 1))
    return not any(is_alias(table, group[0], [*whole, *group[1:]]) for group in groups)


def tangled_table(seed):
    rng, n = np.random.default_rng(seed), 240
    a, b, c, d = rng.normal(size=(4, n)) + rng.uniform(0, 2) * rng.normal(size=n)
    city = rng.integers(0, 6, n)

    def near(values):
        return values + rng.choice([0, 0.03, 0.3, 0.8]) * rng.normal(size=n)

    table = {"a": a, "b": b, "c": c, "d": d, "sum": a + b + c, "ab": near(a + b)}
    table |= {"likea": near(a), "liked": near(d), "rent": near(city * 1.0)}
    table |= {"city": city.astype(str), "zone": (city // 2).astype(str)}
    # These two differ only in the first rows, which some numbers then miss.
    pool = rng.random(n) < 0.3
    table |= {"pool": np.where(pool, "y", "n"), "spa": np.where(pool ^ (np.arange(n) < 30), *"yn")}
    gaps = [np.arange(n) < 30, city == 0, pool, rng.random(n) < 0.02, rng.random(n) < 0.2]
    numbers = [name for name in table if table[name].dtype.kind == "f"]
    for name in rng.choice(numbers, rng.integers(0, 4), replace=False):
        table[name] = np.where(gaps[rng.integers(5)], np.nan, table[name])
    return {str(name): table[name] for name in rng.permutation(list(table))[:11]}


@pytest.mark.parametrize("seed", range(40))
def test_what_stays_fits_nothing_else_would_and_each_reason_is_true(seed):
    table, threshold = tangled_table(seed), [2, 5, 10][seed % 3]
    pruner = lw.CollinearityPruner(threshold).fit(pa.table(table))
    kept = list(pruner.get_feature_names_out())
    assert fits(table, kept, threshold)
    for column, why in zip(*as_dict(pruner.dropped_).values(), strict=True):
        together, named = [*kept, column], re.findall(r'"(\w+)"', why)
        assert not fits(table, together, threshold), column
        assert set(named) <= set(together)
        if "follows exactly" in why:
            subject = column if re.match("(part of )?it ", why) else named.pop(0)
            assert is_alias(table, subject, named), why
        else:
            rows = rows_with(table, together) if "gaps" in why else slice(None)
            said = float(re.search(r"(?:be|to) ([\d.,]+), over", why)[1].replace(",", ""))
            expected = gvif(table, named[0] if named else column, together, rows)
            assert said == pytest.approx(expected, rel=0.005), why


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("step", [1, -1])
def test_a_sum_gives_way_to_all_of_its_parts_but_not_to_some(noise, step):
    up, down, error, other = np.random.default_rng(0).normal(size=(4, 300))
    table = {"up": up, "down": down, "total": up + down + noise * error}

    def kept():
        return set(names(lw.CollinearityPruner().fit_transform(dict([*table.items()][::step]))))

    assert kept() == {"up", "down"}
    # Each part is now inflated by two columns that are far from it and from each other.
    first, second, third = np.random.default_rng(1).normal(size=(3, 300))
    table |= {"p": up + first, "q": up - first + 0.6 * other}
    table |= {"r": down + second, "s": down - second + 0.6 * third}
    assert "total" in kept()


def test_gaps_do_not_make_other_columns_aliases_or_constants(cli, tmp_path):
    rng = np.random.default_rng(0)
    gap, pool = np.arange(200) < 80, rng.random(200) < 0.5
    table = pa.table(
        {
            "pool": np.where(pool, "y", "n"),
            "spa": np.where(pool ^ gap, "y", "n"),
            "acres": np.where(gap, rng.normal(size=200), 0.1),
            "frontage": pa.array(rng.normal(size=200), mask=gap),
        }
    )
    assert names(lw.CollinearityPruner().fit_transform(table)) == names(table)
    pq.write_table(table, tmp_path / "in.parquet")
    cli("encode", tmp_path / "in.parquet", "-o", tmp_path / "out.parquet", "--max-vif", 5)
    encoded = pq.read_table(tmp_path / "out.parquet")
    assert [name.split("_")[0] for name in names(encoded)] == names(table)


def test_a_table_with_no_complete_row_is_pruned():
    a, b, c = np.random.default_rng(0).normal(size=(3, 100))
    early = np.arange(100) < 30
    table = {"copy": np.where(early, np.nan, a), "a": a, "b": np.where(early, b, np.nan), "c": c}
    assert names(lw.CollinearityPruner().fit_transform(pa.table(table))) == ["a", "b", "c"]


def test_a_gappy_alias_of_an_absorbed_factor_goes():
    rng = np.random.default_rng(0)
    shop = np.arange(6000) % 1200
    size = pa.array(rng.normal(size=1200)[shop], mask=(shop < 50) | (rng.random(6000) < 0.3))
    table = pa.table({"shop": shop.astype(str), "size": size, "x": rng.normal(size=6000)})
    dropped = as_dict(lw.CollinearityPruner().fit(table).dropped_)
    assert dropped["column"] == ["size"]
    assert dropped["why"][0].startswith('it follows exactly from "shop"')


@pytest.mark.parametrize("seed", [4, 7, 20])
def test_batches_are_pruned_as_the_whole_table_is(seed, tmp_path):
    table = pa.table(tangled_table(seed))
    for start in range(0, 240, 30):
        pq.write_table(table.slice(start, 30), tmp_path / f"{start:03}.parquet")
    whole, batched = (lw.CollinearityPruner().fit(own) for own in (table, tmp_path))
    assert as_dict(batched.dropped_) == as_dict(whole.dropped_)


@pytest.mark.xdist_group("spark")
def test_a_spark_table_is_pruned_as_one_in_memory_is(spark):
    table = pa.table(tangled_table(4))  # It has gaps.
    on_spark = lw.CollinearityPruner().fit(spark.createDataFrame(table).repartition(3))
    assert as_dict(on_spark.dropped_) == as_dict(lw.CollinearityPruner().fit(table).dropped_)


def test_ames_houses_keep_their_size(shared, cli, tmp_path):
    paths = [shared / "data" / "ames.csv", "-o", tmp_path / "out.parquet"]
    assert cli("encode", *paths, "--target", "SalePrice", "--max-vif", 5).code == 0
    encoded = pq.read_table(paths[-1]).drop_columns(["Order", "PID", "SalePrice"])
    stems = np.array([n if n.startswith("log_") else n.split("_")[0] for n in names(encoded)])
    assert {"Gr Liv Area", "Total Bsmt SF", "Utilities", "Lot Frontage"} <= set(stems)
    X = matrix(encoded)
    correlations = np.corrcoef(np.where(np.isnan(X), np.nanmean(X, 0), X).T)
    inverse = np.linalg.inv(correlations)
    for stem in set(stems):
        own = np.ix_(stems == stem, stems == stem)
        assert np.linalg.det(correlations[own] @ inverse[own]) ** (1 / own[0].size) <= 5, stem
