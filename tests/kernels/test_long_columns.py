"""Long columns take faster paths, which must give what plain Python gives."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import levelwise as lw

N_ROWS = 300_001
AWKWARD = ["", "a", "a\0", "a ", "twelve bytes", "thirteen byte", None, "é", "e\u0301"]
SAME_AS = {"": None, "a ": "a", "e\u0301": "é"}


def words_and_rows(n_short, n_long):
    """The long texts are a tenth of the rows, and some of them come twice among the words."""
    rng = np.random.default_rng(n_short + n_long)
    long = [f"a text that is long {i // 2}" for i in range(n_long)]
    words = [*AWKWARD, *(f"w{i}" for i in range(n_short)), *long]
    rows = rng.integers(len(words) - n_long, size=N_ROWS)
    if n_long:
        rows[::10] = rng.integers(len(words) - n_long, len(words), size=len(rows[::10]))
    return words, rows


def label_codes(cells):
    cells = [SAME_AS.get(cell, cell) for cell in cells]
    codes = {word: code for code, word in enumerate([*sorted(set(cells) - {None}), None])}
    return [codes[cell] for cell in cells]


def as_polars(words, rows, type_="String"):
    pl = pytest.importorskip("polars")
    return pl.Series(words).cast(getattr(pl, type_)).gather(rows)


def in_chunks(column):
    return pa.chunked_array([column[:5], column[5:5], column[5:200_000], column[200_000:]])


def in_shared_chunks(words, rows):
    """Equal views point at different texts in each chunk, as in the row groups of a file."""
    halves = [
        as_polars(words, rows[:150_000]),
        as_polars(words[::-1], len(words) - 1 - rows[150_000:]),
    ]
    return pa.chunked_array([pa.chunked_array(half).chunk(0) for half in halves])


FORMS = {
    "strings": lambda words, rows: pa.array(words).take(rows),
    "chunks": lambda words, rows: in_chunks(pa.array(words, pa.large_string()).take(rows)),
    "views": lambda words, rows: pa.array([words[row] for row in rows], pa.string_view()),
    "shared views": as_polars,
    "shared views in chunks": in_shared_chunks,
    "shared codes": lambda words, rows: as_polars(words, rows, "Categorical"),
    "shared objects": lambda words, rows: np.array(words, object)[rows],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n_short", "n_long"), [(3, 0), (250, 40), (150_000, 0), (900, 20_000)])
def test_texts_get_their_sorted_codes(form, n_short, n_long):
    words, rows = words_and_rows(n_short, n_long)
    encoded = lw.LabelEncoder().fit_transform(FORMS[form](words, rows)[1:])
    assert_array_equal(np.asarray(encoded), label_codes(words[row] for row in rows[1:]))


@pytest.mark.parametrize("form", ["strings", "views"])
def test_texts_that_turn_long_late(form):
    words = [f"w{i}" for i in range(500)] + [f"a text that is long {i}" for i in range(500)]
    rows = np.arange(N_ROWS) % 500 + 500 * (np.arange(N_ROWS) > 200_000)
    encoded = lw.LabelEncoder().fit_transform(FORMS[form](words, rows))
    assert_array_equal(np.asarray(encoded), label_codes(words[row] for row in rows))


@pytest.mark.parametrize("cells", [[], [None, None], ["z", None, "y"]])
def test_a_polars_categorical_has_only_its_own_levels(cells):
    column = as_polars(["other", *cells], np.arange(1, len(cells) + 1), "Categorical")
    encoder = lw.LabelEncoder().fit(["y", "z", None])
    assert encoder.transform(column).to_list() == [{"y": 0, "z": 1, None: 2}[c] for c in cells]


def test_sums_over_many_chunks_are_right():
    rng = np.random.default_rng(0)
    column, y = rng.integers(700, size=N_ROWS), rng.normal(size=N_ROWS)
    rows = Counter(column.tolist())
    assert lw.CountEncoder().fit_transform(column).tolist() == [rows[v] for v in column.tolist()]
    means = lw.TargetEncoder(smoothing=0).fit(column, y).transform(np.arange(700))
    assert_allclose(means, [y[column == level].mean() for level in range(700)], atol=1e-12)


@pytest.mark.parametrize("n_levels", [5, 40])
def test_many_rows_decode_to_what_they_were(n_levels):
    column = np.random.default_rng(0).integers(n_levels, size=N_ROWS)
    for encoder in (lw.DummyEncoder(), lw.BinaryEncoder(), lw.LabelEncoder()):
        decoded = encoder.inverse_transform(encoder.fit_transform(column))
        assert_array_equal(decoded.ravel(), column)


AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, levelwise as lw
rng, n_rows = np.random.default_rng(0), 260_000
wide, narrow = rng.integers(60_000, size=(n_rows, 2)), rng.integers(5, size=n_rows)
y, time = rng.normal(size=n_rows), rng.integers(100_000, size=n_rows)
def fit(X):
    return lw.TargetEncoder(smoothing=1).fit_transform(X, y, time=time).sum()
with ThreadPoolExecutor(5) as pool:
    assert list(pool.map(fit, [wide, narrow] * 10)) == [fit(wide), fit(narrow)] * 10
"""


def test_fits_on_several_threads_neither_block_nor_disturb_each_other():
    # In a process of its own, since a blocked pool would stop every later test.
    assert subprocess.run([sys.executable, "-c", AT_ONCE], timeout=180).returncode == 0
