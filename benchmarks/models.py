"""A raw table to a model's features, beside skrub, and the encoders of dates, text and bins."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import skrub
from harness import print_header, print_row, race, zipf_codes
from sklearn.preprocessing import KBinsDiscretizer

import levelwise as lw


def staff(n_rows, n_titles, seed=0):
    """Job titles of two to four words, with departments, a date and a number."""
    rng = np.random.default_rng(seed)
    letters = np.array(list("aabcdeeefghiilmnnoprrssttu"))
    words = np.array(["".join(rng.choice(letters, rng.integers(4, 11))) for _ in range(600)])
    chosen = [zipf_codes(rng, len(words), size) for size in rng.integers(2, 5, n_titles)]
    worth = rng.normal(size=len(words))
    title, division = zipf_codes(rng, n_titles, n_rows), zipf_codes(rng, 700, n_rows)
    day, hours = rng.integers(5_000, 19_000, n_rows), rng.gamma(8, 5, n_rows)
    table = {
        "title": np.array([" ".join(words[own]) for own in chosen])[title],
        "division": np.char.add("Division ", division.astype(str)),
        "department": np.char.add("Dept ", (division % 35).astype(str)),
        "sex": rng.choice(["F", "M"], n_rows),
        "hired": day.astype("datetime64[D]").astype("datetime64[s]"),
        "hours": hours,
    }
    y = (
        np.array([worth[own].mean() for own in chosen])[title]
        + 0.3 * rng.normal(size=700)[division]
    )
    y += rng.normal(size=35)[division % 35] * day / 10_000 + np.log(hours)
    return pd.DataFrame(table), y + 0.5 * rng.normal(size=n_rows)


def date_parts(frame):
    at = pl.col("hired").dt
    parts = (at.epoch("s") / 86_400, at.month(), at.weekday(), at.day(), at.ordinal_day())
    return frame.select(part.cast(pl.Float64).alias(str(n)) for n, part in enumerate(parts))


def main():
    warnings.simplefilter("ignore")
    print_header()
    for n_rows, n_titles in [(2_000, 500), (200_000, 2_000), (200_000, 50_000)]:
        table, y = staff(n_rows, n_titles)
        size = f"{n_rows:,} rows, {table.title.nunique():,} titles"
        for model in ("trees", "linear"):
            jobs = {
                "levelwise": partial(lw.TableEncoder(model=model).fit_transform, table, y),
                "skrub": partial(skrub.TableVectorizer().fit_transform, table, y),
            }
            print_row(f'`model="{model}"`, {size}', race(jobs, 8, 5)[0])
    jobs = {
        "levelwise": partial(lw.TextEncoder().fit_transform, table[["title"]], y),
        "skrub, without a target": partial(skrub.StringEncoder(8).fit_transform, table.title),
    }
    print_row(f"text, {size}", race(jobs, 5)[0])
    for n_rows in (1_000, 1_000_000):
        table, _ = staff(n_rows, 100)
        dates, hours = pl.from_pandas(table[["hired"]]), pl.from_pandas(table[["hours"]])
        jobs = {
            "levelwise": partial(lw.DateEncoder().fit_transform, dates),
            "polars": partial(date_parts, dates),
            "skrub": partial(skrub.DatetimeEncoder(add_weekday=True).fit_transform, dates["hired"]),
        }
        print_row(f"dates, {n_rows:,} rows", race(jobs)[0])
        jobs = {
            "levelwise": partial(lw.OrdinalEncoder(bins=10).fit_transform, hours),
            "polars": partial(hours.select, pl.all().qcut(10).to_physical()),
            "scikit-learn": partial(KBinsDiscretizer(10, encode="ordinal").fit_transform, hours),
        }
        print_row(f"ten bins, {n_rows:,} rows", race(jobs)[0])


if __name__ == "__main__":
    main()
