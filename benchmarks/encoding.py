"""The encoding jobs beside the fastest way to do each by hand, and beside scikit-learn.

Each peer gets the same input object as levelwise, and its result is checked against ours.
"""

import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import category_encoders
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from harness import (
    LEVELS,
    LONG_LABEL,
    NARROW,
    make_table,
    milliseconds,
    print_header,
    print_row,
    race,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.model_selection import KFold

import levelwise as lw

N_FOLDS = 5
# Each with how many of the columns it takes.
HEADLINE_JOBS = [
    ("label", lw.LabelEncoder(), 8),
    ("dense one-hot, narrow, uint8", lw.OneHotEncoder(dtype="uint8"), 5),
    ("target", lw.TargetEncoder(), 8),
]


def polars_labels(table):
    orders = table.select(pl.all().unique().sort().implode())
    return table.select(
        pl.col(name).cast(pl.Enum(orders[name][0])).to_physical().cast(pl.Int64)
        for name in table.columns
    )


def pandas_labels(table):
    return pd.DataFrame(
        {name: pd.factorize(table[name], sort=True)[0] for name in table}, copy=False
    )


def polars_target(table, y, folds, smoothing=10):
    """Out-of-fold shrunk means of each target column, with window functions."""
    targets = {f"y{i}": column for i, column in enumerate(np.atleast_2d(y))}
    outputs = [
        (
            (own.sum().over(name) - own.sum().over(name, "fold") + smoothing * own.mean())
            / (pl.len().over(name) - pl.len().over(name, "fold") + smoothing)
        ).alias(f"{name}_{target}")
        for name in table.columns
        for target, own in ((target, pl.col(target)) for target in targets)
    ]
    return table.lazy().with_columns(**targets, fold=folds).select(outputs).collect()


def pandas_target(table, y, folds, smoothing=10):
    encoded = {}
    for name in table:
        codes, levels = pd.factorize(table[name])
        cells, size = codes * N_FOLDS + folds, len(levels) * N_FOLDS
        for i, target in enumerate(np.atleast_2d(y)):
            rows, sums = (np.bincount(cells, w, size).reshape(-1, N_FOLDS) for w in (None, target))
            others = (sums.sum(1, keepdims=True) - sums + smoothing * target.mean()) / (
                rows.sum(1, keepdims=True) - rows + smoothing
            )
            encoded[f"{name}_{i}"] = others.ravel()[cells]
    return pd.DataFrame(encoded, copy=False)


def our_folds(n_rows):
    from levelwise.frames.frame import Frame
    from levelwise.stats.folds import FoldPlan

    return FoldPlan(N_FOLDS).assign(Frame({}, n_rows, "numpy")).astype(np.int64)


def checked(job, jobs, same=assert_array_equal):
    times, results = race(jobs)
    ours = results.pop("levelwise")
    for name, result in results.items():
        if "not cross-fitted" not in name:
            same(result, ours)
    print_row(job, times)


def nearly(theirs, ours):
    """Ours moves each fold to the overall mean, which shifts a value by a few thousandths."""
    assert_allclose(np.asarray(theirs), np.asarray(ours), atol=0.01)


def same_sparse(theirs, ours):
    assert (theirs != ours).nnz == 0


def one_hot(table, labels):
    narrow = table.select(range(len(NARROW)))
    ours, X = lw.OneHotEncoder(dtype="uint8"), narrow.to_pandas()
    jobs = {
        "levelwise": partial(ours.fit_transform, X),
        "pandas": partial(pd.get_dummies, X, dtype="uint8"),
        "scikit-learn": partial(
            preprocessing.OneHotEncoder(dtype="uint8", sparse_output=False).fit_transform, X
        ),
    }
    checked(f"dense one-hot, narrow, uint8, pandas{labels}", jobs)
    X = pl.from_arrow(narrow)
    jobs = {"levelwise": partial(ours.fit_transform, X), "polars": X.to_dummies}
    checked(f"dense one-hot, narrow, uint8, polars{labels}", jobs)
    X = table.to_pandas()
    jobs = {
        "levelwise": partial(lw.OneHotEncoder(sparse=True).fit_transform, X),
        "scikit-learn": partial(preprocessing.OneHotEncoder().fit_transform, X),
    }
    checked(f"sparse one-hot, pandas{labels}", jobs, same_sparse)


def main(n_rows=1_000_000):
    warnings.simplefilter("ignore")
    table, y = make_table(n_rows)
    frames = {"pandas": table.to_pandas(), "polars": pl.from_arrow(table)}
    folds, classes = our_folds(n_rows), np.digitize(y, [-0.5, 0.5])
    splits = [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in range(N_FOLDS)]
    print_header()
    for library, X in frames.items():
        by_hand = pandas_labels if library == "pandas" else polars_labels
        jobs = {
            "levelwise": lambda X=X: lw.LabelEncoder().fit_transform(X),
            library: lambda X=X, f=by_hand: f(X),
        }
        if library == "pandas":
            jobs["scikit-learn"] = lambda X=X: preprocessing.OrdinalEncoder(
                dtype=np.int64
            ).fit_transform(X)
        checked(f"label codes, {library}", jobs)
    one_hot(table, "")
    one_hot(make_table(n_rows * 3 // 2, label=LONG_LABEL)[0], ", long labels")
    for job, encoder, target, columns in [
        ("target", lw.TargetEncoder, y, y),
        ("response, 3 classes", lw.ResponseEncoder, classes, np.eye(3)[:, classes]),
    ]:
        for library, X in frames.items():
            by_hand = pandas_target if library == "pandas" else polars_target
            jobs = {
                "levelwise": lambda X=X, e=encoder, t=target: e(smoothing=10).fit_transform(X, t),
                "pandas with NumPy"
                if library == "pandas"
                else "polars windows": lambda X=X, f=by_hand, c=columns: f(X, c, folds),
            }
            if library == "pandas":
                jobs["scikit-learn"] = lambda X=X, t=target: preprocessing.TargetEncoder(
                    smooth=10.0, cv=splits
                ).fit_transform(X, t)
            checked(f"cross-fitted {job}, {library}", jobs, nearly)
    fitted(frames["polars"], y)
    small_and_wide()
    start_up()
    distance_from_the_floor(table, y)
    scaling(n_rows)


def fitted(X, y):
    target, label = lw.TargetEncoder().fit(X, y), lw.LabelEncoder().fit(X)
    levels = {name: pl.Series(words) for name, words in label.levels_.items()}
    means = {n: lw.TargetEncoder().fit(X[n], y).transform(levels[n].alias(n)) for n in levels}
    codes, new = label.transform(X), X[1:]
    jobs = {
        "levelwise": lambda: target.transform(new),
        "polars": lambda: new.select(pl.col(n).replace_strict(levels[n], means[n]) for n in levels),
    }
    # A column that is fitted alone is summed in another order.
    checked("target, `transform` alone, polars", jobs, partial(assert_allclose, atol=1e-11))
    jobs = {
        "levelwise": lambda: label.inverse_transform(codes),
        "polars": lambda: codes.select(
            pl.lit(levels[n]).gather(pl.col(n)).alias(n) for n in levels
        ),
    }
    theirs = preprocessing.OrdinalEncoder().fit(X)
    jobs["scikit-learn"] = lambda: theirs.inverse_transform(codes)
    checked("label, `inverse_transform`, polars", jobs)


def small_and_wide():
    shapes = {"1,000 rows": make_table(1_000), "2,000 columns": make_table(1_000, NARROW * 400)}
    for shape, (table, y) in shapes.items():
        X = table.to_pandas()
        peers = {
            "label": (
                lw.LabelEncoder(),
                preprocessing.OrdinalEncoder(),
                category_encoders.OrdinalEncoder(),
            ),
            "one-hot": (
                lw.OneHotEncoder(),
                preprocessing.OneHotEncoder(sparse_output=False),
                category_encoders.OneHotEncoder(),
            ),
            "target": (
                lw.TargetEncoder(),
                preprocessing.TargetEncoder(cv=KFold(N_FOLDS)),
                category_encoders.TargetEncoder(),
            ),
        }
        for job, encoders in peers.items():
            named = dict(
                zip(("levelwise", "scikit-learn", "category_encoders"), encoders, strict=True)
            )
            if (shape, job) == ("2,000 columns", "one-hot"):
                del named["category_encoders"]  # It takes minutes.
            times, results = race(
                {n: lambda e=e, X=X, y=y: e.fit_transform(X, y) for n, e in named.items()}
            )
            assert len({result.shape for result in results.values()}) == 1
            print_row(f"{shape}, {job}", times)


def start_up():
    scripts = {
        "levelwise": "from levelwise import OneHotEncoder",
        "scikit-learn": "from sklearn.preprocessing import OneHotEncoder",
    }
    use = "; OneHotEncoder().fit_transform([['a'], ['b']])"
    jobs = {
        n: lambda s=s: subprocess.run([sys.executable, "-c", s + use], check=True)
        for n, s in scripts.items()
    }
    print_row("start-up and a first small encode", race(jobs, budget=4)[0])


def distance_from_the_floor(table, y):
    """The floor reads every input byte and fills a buffer of the output's size, on two threads."""
    print("\n| job | levelwise, ms | reading and writing alone | and with Arrow's hashing |")
    print("|---|---|---|---|")
    with ThreadPoolExecutor(2) as pool:
        for job, encoder, width in HEADLINE_JOBS:
            X = table.select(range(width))
            size = encoder.fit_transform(X, y).nbytes
            inputs = [
                np.frombuffer(b, np.uint8) for c in X.columns for b in c.chunk(0).buffers()[1:]
            ]
            halves = np.array_split(np.empty(size, np.uint8), 2)

            def floor(read, sources, halves=halves):
                return list(pool.map(read, sources)), list(
                    pool.map(lambda half: half.fill(1), halves)
                )

            jobs = {
                "ours": partial(encoder.fit_transform, X, y),
                "bytes": partial(floor, np.max, inputs),
                "hashed": partial(floor, pa.ChunkedArray.dictionary_encode, X.columns[::-1]),
            }
            ours, *floors = race(jobs)[0].values()
            shown = " | ".join(f"{milliseconds(own)} (we take {ours / own:.1f}x)" for own in floors)
            print(f"| {job} | {milliseconds(ours)} | {shown} |")


def scaling(n_rows):
    print("\n| job | time at 10x the rows | peak memory over output |\n|---|---|---|")
    tables = {rows: make_table(rows, LEVELS) for rows in (n_rows, 10 * n_rows)}
    for job, encoder, width in HEADLINE_JOBS:
        jobs = {
            rows: partial(encoder.fit_transform, table.select(range(width)), y)
            for rows, (table, y) in tables.items()
        }
        times = race(jobs, budget=4)[0]
        previous, counting = (
            pa.default_memory_pool(),
            pa.proxy_memory_pool(pa.default_memory_pool()),
        )
        pa.set_memory_pool(counting)
        tracemalloc.start()
        output = jobs[10 * n_rows]().nbytes
        peak = tracemalloc.get_traced_memory()[1] + counting.max_memory()
        tracemalloc.stop()
        pa.set_memory_pool(previous)
        POOLS.append(counting)
        print(f"| {job} | {times[10 * n_rows] / times[n_rows]:.1f}x | {peak / output:.2f} |")


POOLS = []  # A pool must outlive the buffers that it gave out.

if __name__ == "__main__":
    main()
