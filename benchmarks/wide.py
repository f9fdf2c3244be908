"""Every encoder, library, column type and size, on tables that nothing was tuned to."""

import subprocess
import sys
import warnings
from functools import partial

import category_encoders as ce
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from encoding import our_folds, pandas_labels, pandas_target, polars_labels, polars_target
from harness import milliseconds, print_header, print_row, race, zipf_codes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import feature_extraction, preprocessing

import levelwise as lw

SYLLABLES = ["Al", "ber", "ton", " upon ", "Kö", "ri", "ver", "St ", "ma", "ne", "-le-", "wick"]


def varied_table(n_rows, levels, seed=7):
    """Names of uneven length, in mixed case and not all ASCII; and the same as integers."""
    rng = np.random.default_rng(seed)
    words, numbers = {}, {}
    for position, n_levels in enumerate(levels):
        stems = ["".join(rng.choice(SYLLABLES, rng.integers(1, 6))).strip() for _ in range(200)]
        names = pa.array([f"{stems[i % 200]} {i}" for i in range(n_levels)], pa.large_string())
        codes = zipf_codes(rng, n_levels, n_rows)
        words[f"c{position}"], numbers[f"c{position}"] = names.take(codes), 3 * codes + 1000
    return pa.table(words), pa.table(numbers), rng.normal(size=n_rows)


def inputs(words, numbers):
    yield "pandas, Arrow strings", words.to_pandas(types_mapper=pd.ArrowDtype)
    objects = {
        name: words[name].to_pandas().astype("category").to_numpy(object)
        for name in words.column_names
    }
    yield "pandas, objects", pd.DataFrame(objects, dtype=object)
    yield "pandas, categories", words.to_pandas().astype("category")
    yield "pandas, integers", numbers.to_pandas()
    yield "polars, strings", pl.from_arrow(words)
    yield "polars, categories", pl.from_arrow(words).cast(pl.Categorical)
    yield "polars, integers", pl.from_arrow(numbers)
    yield "pyarrow, strings", words
    yield "NumPy, objects", np.column_stack(list(objects.values()))
    yield "NumPy, integers", np.column_stack(numbers.columns)


def arrow_labels(table):
    return pa.table(
        {
            name: pc.index_in(table[name], table[name].unique().sort()).cast("int64")
            for name in table.column_names
        }
    )


def polars_any_labels(table):
    if table.dtypes[0].is_integer():
        return table.select(pl.all().rank("dense").cast(pl.Int64) - 1)
    return polars_labels(table.cast(pl.String))


def by_hand(job, X, y, folds):
    """The peer for a job, in the library that the input came in, or the nearest one."""
    if isinstance(X, np.ndarray):
        X = pd.DataFrame(X, dtype=X.dtype, copy=False).add_prefix("c")
    if isinstance(X, pa.Table):
        if job == "label":
            return arrow_labels(X)
        X = pl.from_arrow(X)
    in_pandas = isinstance(X, pd.DataFrame)
    if job == "label":
        return pandas_labels(X) if in_pandas else polars_any_labels(X)
    if job == "one-hot":
        return pd.get_dummies(X, columns=list(X), dtype="uint8") if in_pandas else X.to_dummies()
    if job == "count":
        if in_pandas:
            return pd.DataFrame(
                {n: X.groupby(n, observed=True)[n].transform("size") for n in X}, dtype=float
            )
        return X.select(pl.len().over(name).cast(float).alias(name) for name in X.columns)
    return (pandas_target if in_pandas else polars_target)(X, y, folds)


def narrow(X):
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, :3]
    return X.select(range(3)) if isinstance(X, pa.Table) else X[:, :3]


def libraries(n_rows):
    words, numbers, y = varied_table(n_rows, (2, 7, 24, 400, 9_000, 60_000))
    folds = our_folds(n_rows)
    encoders = {
        "label": lw.LabelEncoder(),
        "one-hot": lw.OneHotEncoder(dtype="uint8"),
        "count": lw.CountEncoder(),
        "target": lw.TargetEncoder(smoothing=10),
    }
    print(f"\n| {n_rows:,} rows: ms (lead over hand-written code) | " + " | ".join(encoders) + " |")
    print("|---" * 5 + "|")
    for label, whole in inputs(words, numbers):
        cells = []
        for job, encoder in encoders.items():
            X = narrow(whole) if job == "one-hot" else whole
            jobs = {
                "ours": partial(encoder.fit_transform, X, y),
                "theirs": partial(by_hand, job, X, y, folds),
            }
            times, results = race(jobs, budget=0.7, most=7)
            ours, theirs = (np.asarray(result[:1000]) for result in results.values())
            if job == "one-hot":  # polars sorts integer levels as text.
                ours, theirs = (np.sort(result.sum(0)) for result in (ours, theirs))
            assert_allclose(ours, theirs, atol=3 / n_rows**0.5 if job == "target" else 0)
            cells.append(f"{milliseconds(times['ours'])} ({times['theirs'] / times['ours']:.1f}x)")
        print(f"| {label} | " + " | ".join(cells) + " |", flush=True)


def other_encoders(n_rows):
    words, _, y = varied_table(n_rows, (2, 7, 24))
    X, won = words.to_pandas(), (y > 0).astype(int)
    order = {name: sorted(X[name].unique()) for name in X}
    lists = pd.Series([sorted({a, b}) for a, b in zip(X["c1"], X["c2"], strict=True)])
    hasher = feature_extraction.FeatureHasher(32, input_type="string")
    pairs = {
        "dummy": (lw.DummyEncoder(), lambda: pd.get_dummies(X, drop_first=True, dtype=float)),
        "effect": (lw.ContrastEncoder(), ce.SumEncoder()),
        "Helmert": (lw.ContrastEncoder(coding="helmert"), ce.HelmertEncoder()),
        "ordinal": (
            lw.OrdinalEncoder(order=order),
            lambda: pd.DataFrame({n: pd.Categorical(X[n], order[n]).codes for n in X}, dtype=float),
        ),
        "thermometer": (
            lw.ThermometerEncoder(order=order),
            lambda: [
                pd.Categorical(X[n], order[n]).codes[:, None] >= np.arange(1.0, len(order[n]))
                for n in X
            ],
        ),
        "weight of evidence": (lw.WoEEncoder(), ce.WOEEncoder()),
        "binary": (lw.BinaryEncoder(), ce.BinaryEncoder()),
        "hashing": (
            lw.HashingEncoder(),
            lambda: [hasher.transform(X[[n]].to_numpy()).toarray() for n in X],
        ),
        "automatic": (lw.TableEncoder(), preprocessing.TargetEncoder()),
    }
    print(f"\nThe other encoders on {n_rows:,} rows of pandas strings, beside the nearest peer:\n")
    print_header()
    for job, (ours, theirs) in pairs.items():
        peer = type(theirs).__module__.split(".")[0] if hasattr(theirs, "fit") else "by hand"
        run = partial(theirs.fit_transform, X, won) if hasattr(theirs, "fit") else theirs
        print_row(job, race({"levelwise": partial(ours.fit_transform, X, won), peer: run}, 1)[0])
    similar = race({"levelwise": partial(lw.SimilarityEncoder().fit_transform, X)}, 1)[0]
    print_row("similarity", similar)
    for job, cells, peer in [
        ("multi-hot, lists", lists, preprocessing.MultiLabelBinarizer().fit_transform),
        ("multi-hot, text", lists.str.join(";"), lambda text: text.str.get_dummies(";")),
    ]:
        jobs = {
            "levelwise": partial(lw.MultiHotEncoder().fit_transform, cells),
            "by hand": partial(peer, cells),
        }
        times, results = race(jobs, 1)
        assert_array_equal(*results.values())
        print_row(job, times)


def extremes(n_rows):
    print()
    print_header()
    rng = np.random.default_rng(0)
    names = pa.array(rng.permutation(n_rows)).cast(pa.large_string())
    X = pl.DataFrame({"c": names.take(rng.integers(n_rows, size=5 * n_rows))})
    y = rng.normal(size=len(X))
    as_pandas = X.to_pandas()
    jobs = {
        "levelwise": partial(lw.LabelEncoder().fit_transform, X),
        "polars": partial(polars_labels, X),
        "pandas": partial(pandas_labels, as_pandas),
    }
    print_row(f"label, {n_rows:,} levels in {len(X):,} rows", race(jobs, 3)[0])
    jobs = {
        "levelwise": partial(lw.TargetEncoder().fit_transform, X, y),
        "polars": partial(polars_target, X, y, our_folds(len(X))),
    }
    print_row(f"target, {n_rows:,} levels in {len(X):,} rows", race(jobs, 3)[0])
    for job in ("label", "target"):
        firsts = [
            subprocess.run(
                [sys.executable, __file__, job, side, str(n_rows)],
                capture_output=True,
                text=True,
                check=True,
            )
            for side in ("ours", "theirs")
        ]
        times = dict(
            zip(("levelwise", "polars"), (float(done.stdout) for done in firsts), strict=True)
        )
        print_row(f"{job}, the first call in a fresh process", times)


def first_call(job, side, n_rows):
    words, _, y = varied_table(int(n_rows), (2, 7, 24, 400, 9_000, 60_000))
    X, folds = pl.from_arrow(words), np.arange(len(y)) % 5

    def ours():
        return (lw.LabelEncoder if job == "label" else lw.TargetEncoder)().fit_transform(X, y)

    print(race({side: ours if side == "ours" else partial(by_hand, job, X, y, folds)}, 0)[0][side])


def main(n_rows=1_000_000):
    warnings.simplefilter("ignore")
    for rows in (n_rows // 1000, n_rows):
        libraries(rows)
    other_encoders(n_rows)
    extremes(n_rows)


if __name__ == "__main__":
    first_call(*sys.argv[1:]) if sys.argv[1:] else main()
