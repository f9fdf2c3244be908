"""Helpers that let one test speak to every frame library."""

import warnings
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest

import levelwise as lw
from levelwise.encoders.registry import METHODS, make_encoder

# Those that take any values. The date method takes only dates.
ALL_METHODS = [*(method for method in METHODS if method != "date"), "auto"]
SUPERVISED = ["target", "response", "woe"]
OPEN_ENDED = ["hashing", "similarity"]


def encoder_for(method, **parameters):
    return lw.TableEncoder(**parameters) if method == "auto" else make_encoder(method, **parameters)


def table_maker(flavour):
    if flavour == "pyarrow":
        return pa.table
    if flavour == "polars":
        return pytest.importorskip("polars").DataFrame
    if flavour == "polars-category":
        pl = pytest.importorskip("polars")
        return lambda columns: pl.DataFrame(columns).cast({pl.String: pl.Categorical})
    pd = pytest.importorskip("pandas")

    def make(columns):
        frame = pd.DataFrame(columns)
        words = [name for name in frame if frame[name].dtype.kind not in "biufM"]
        dtype = flavour.partition("-")[2]
        return frame.astype(dict.fromkeys(words, dtype)) if dtype else frame

    return make


def names(table):
    return list(table.column_names if isinstance(table, pa.Table) else table.columns)


def as_dict(table):
    """A table as a dict of lists, with None for every missing value."""
    if not isinstance(table, pa.Table):
        table = (
            pa.table(table)
            if hasattr(table, "to_arrow")
            else pa.Table.from_pandas(table, preserve_index=False)
        )
    return table.to_pydict()


def records(table):
    columns = as_dict(table)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def matrix(result):
    if hasattr(result, "toarray"):
        return result.toarray()
    if isinstance(result, pa.Table):
        columns = [column.to_numpy() for column in result.columns]
        return np.array(columns, float).reshape(len(columns), len(result)).T
    return np.asarray(result, float)


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lw.LevelwiseWarning)
        yield


def job_titles(n_rows, seed=0):
    """Titles that seldom repeat, and what their first two words are worth."""
    rng = np.random.default_rng(seed)
    ranks = ["trainee", "junior", "deputy", "senior", "principal", "chief"]
    trades = ["nurse", "cook", "driver", "teacher", "engineer", "surgeon", "clerk", "lawyer"]
    places = ["".join(rng.choice(list("abcdeilmnorstu"), 6)) for _ in range(150)]
    rank, trade, place = (rng.integers(len(own), size=n_rows) for own in (ranks, trades, places))
    parts = zip(rank, trade, place, strict=True)
    titles = np.array([f"{ranks[r]} {trades[t]} of {places[p]}" for r, t, p in parts])
    return titles, rank / 2 + rng.normal(size=len(trades))[trade], rng
