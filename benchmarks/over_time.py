"""`time=` and the joint score: their speed in memory. files.py has their memory on files."""

import argparse
import warnings
from functools import partial

import numpy as np
import polars as pl
from harness import make_table, print_header, print_row, race

import levelwise as lw

LEVELS = (3, 12, 50, 200, 5_000, 100_000)
SMOOTHING = 10


def by_hand(frame, columns):
    """For sorted rows without ties."""
    y, n_before = pl.col("y"), pl.int_range(pl.len())
    prior = ((y.cum_sum() - y) / n_before).fill_nan(y.mean()).alias("prior")
    means = [
        (
            ((y.cum_sum() - y).over(c) + SMOOTHING * pl.col("prior"))
            / (n_before.over(c) + SMOOTHING)
        ).alias(c)
        for c in columns
    ]
    return frame.lazy().with_columns(prior).select(means).collect()


def with_time(n_rows):
    table, y = make_table(n_rows, LEVELS)
    frame = pl.from_arrow(table).with_columns(y=y, at=np.arange(n_rows))
    encoder = partial(lw.TargetEncoder, time="at", smoothing=SMOOTHING)
    jobs = {
        "levelwise": partial(encoder().fit_transform, frame, "y"),
        "polars": partial(by_hand, frame, table.column_names),
    }
    times, results = race(jobs)
    np.testing.assert_allclose(results["levelwise"], results["polars"], atol=1e-9)
    print_row(f"target coding with `time=`, {n_rows:,} rows", times)
    aged = encoder(delay=n_rows // 12, half_life=n_rows // 4)
    others = {
        "the same, with a delay and a half-life": partial(aged.fit_transform, frame, "y"),
        "the same, with a thousand rows at each time": partial(
            encoder().fit_transform, frame.with_columns(at=pl.col("at") // 1000), "y"
        ),
        "the same, shuffled": partial(
            encoder().fit_transform, frame.sample(fraction=1, shuffle=True), "y"
        ),
    }
    for job, run in others.items():
        print_row(job, race({"levelwise": run})[0])


def joint(n_rows):
    table, y = make_table(n_rows, LEVELS)
    targets = {
        "a number": y,
        "two classes": y > 0.5,
        "six classes": np.digitize(y, [-1, -0.5, 0, 0.5, 1]).astype(str),
    }
    for kind, target in targets.items():
        run = partial(lw.TableEncoder(joint=True).fit_transform, table, target)
        print_row(f"`joint=True`, {n_rows:,} rows, {kind}", race({"levelwise": run}, 4)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_500_000)
    n_rows = parser.parse_args().rows
    warnings.simplefilter("ignore")
    print_header()
    with_time(n_rows)
    joint(n_rows)


if __name__ == "__main__":
    main()
