"""Many levels and many columns."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from export.targets import MySQL, Postgres, SQLite, assert_agrees

import levelwise as lw

MANY = 100_000


@cache
def many_levels():
    rng = np.random.default_rng(0)
    train = pa.table({"c": [f"Shop {n}" for n in range(MANY)]})
    new = pa.table({"c": [f"shop {n} " for n in rng.integers(0, 1.1 * MANY, 20_000)]})
    return lw.TargetEncoder(smoothing=1).fit(train, rng.random(MANY)), new


def test_100_000_levels(target):
    assert_agrees(target, *many_levels())


def test_nearest_of_many_numbers(target):
    rng = np.random.default_rng(0)
    encoder = lw.OrdinalEncoder().fit(pa.table({"c": 4 * rng.permutation(2_000)[:1_500]}))
    assert_agrees(target, encoder, pa.table({"c": np.arange(-3, 8_003)}))


def test_more_joins_than_sqlite_takes_at_once(quick_target):
    rng = np.random.default_rng(0)
    rows = pa.table({f"c{n}": rng.integers(0, 50, 300).astype(str) for n in range(70)})
    assert_agrees(quick_target, lw.TargetEncoder().fit(rows[:200], rng.random(200)), rows[200:])


def test_more_combinations_than_a_64_bit_number_counts(quick_target):
    rng = np.random.default_rng(0)
    columns = {name: rng.permutation(700) for name in "abcdefg"}
    encoder = lw.TargetEncoder(interactions=[list(columns)], smoothing=1)
    encoder.fit(pa.table(columns), rng.random(700))
    new = {name: values[:60].copy() for name, values in columns.items()}
    new["a"][:20], new["g"][20:40] = 0, 0
    assert_agrees(quick_target, encoder, pa.table(new))


@pytest.mark.parametrize(("kind", "limit"), [(Postgres, 1_600), (SQLite, 2_000), (MySQL, 4_096)])
def test_column_limits(kind, limit, request):
    engine = kind() if kind is SQLite else kind(request.getfixturevalue(kind.dialect))
    rows = pa.table({"c": np.arange(limit)})
    assert_agrees(engine, lw.OneHotEncoder().fit(rows[1:]), rows[:5])
    with pytest.raises(lw.ExportError, match=f'{limit + 1:,} columns .*"c".* is {limit:,}'):
        engine.encode(lw.OneHotEncoder().fit(rows), rows[:5])
