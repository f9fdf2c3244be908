from math import log

import numpy as np
import pyarrow as pa
import pytest
from support import records

import levelwise as lw


def column(**counts):
    return [None if key == "_" else key for key, count in counts.items() for _ in range(count)]


def psi(before, after):
    return sum((q - p) * log(q / p) for p, q in zip(before, after, strict=True))


def drift_of(encoder, training, new):
    (found,) = records(encoder.fit({"c": training}).drift({"c": new}))
    return found


def test_shares_and_index_follow_the_definition(make_table):
    encoder = lw.OneHotEncoder().fit(make_table({"c": column(a=50, b=40, _=10)}))
    new = make_table({"c": column(a=40, b=100, _=40, x=15, y=5)})
    report = encoder.drift(new)
    assert type(report) is type(new)
    (found,) = records(report)
    del found["psi_by_chance"]
    # Training has no unseen row, so that bin counts as half a row of the 100.
    index = psi([0.5, 0.4, 0.1, 0.005], [0.2, 0.5, 0.2, 0.1])
    shares = {"unseen": 0.1, "missing": 0.2, "missing_in_training": 0.1, "psi": index}
    assert found == pytest.approx(
        {"column": "c", "rows": 200, "outside": None, "by": "levels", **shares}
    )


def test_the_same_shares_in_other_spellings_have_not_drifted():
    found = drift_of(lw.LabelEncoder(), [1, 2, 2, None], ["1", " 2", "2.0", ""] * 3)
    assert (found["unseen"], found["psi"]) == (0, 0)


@pytest.mark.parametrize("rules", [{}, {"unknown": "error"}, {"unknown": "nan", "missing": "nan"}])
def test_how_values_are_encoded_does_not_hide_them(rules):
    found = drift_of(lw.OrdinalEncoder(**rules), [10, 20] * 5, [10, 20, 11, None])
    assert (found["unseen"], found["missing"]) == (0.25, 0.25)
    assert found["psi"] == pytest.approx(psi([0.5, 0.5, 0.05, 0.05], [0.25] * 4))


def test_rare_levels_are_one_bin():
    found = drift_of(lw.OneHotEncoder(min_count=5), column(a=8, x=1, y=1), column(a=8, y=2))
    assert found["psi"] == 0


def test_levels_too_rare_to_expect_add_nothing_by_their_absence():
    training = column(a=9_000) + [f"level {i}" for i in range(1_000)]
    found = drift_of(lw.CountEncoder(), training, column(a=10))
    assert found["psi"] == pytest.approx(psi([0.9], [1]))


@pytest.mark.parametrize("n_levels", [50, 3_000])
def test_chance_tells_noise_from_drift(n_levels):
    rng = np.random.default_rng(1)
    training, same = rng.integers(n_levels, size=30_000), rng.integers(n_levels, size=5_000)
    calm = drift_of(lw.CountEncoder(), training, same)
    assert calm["psi"] == pytest.approx(calm["psi_by_chance"], rel=0.4)
    moved = drift_of(lw.CountEncoder(), training, same // 4)
    assert moved["psi"] > 3 * moved["psi_by_chance"]


def test_lists_are_compared_by_their_items():
    found = drift_of(lw.MultiHotEncoder(), ["a;b", "a;b", None], ["a", "b;a", "z", None])
    assert (found["rows"], found["unseen"], found["missing"]) == (4, 0.25, None)


def test_no_rows_give_no_figures():
    found = drift_of(lw.OneHotEncoder(), ["a", "b"], [])
    assert (found["rows"], found["unseen"], found["missing"], found["psi"]) == (0, None, None, None)


def test_every_column_that_is_read_is_reported():
    table = {"n": [1, 2], "c": ["a", "b"], "h": ["a", "b"]}
    encoder = lw.TableEncoder(methods={"h": "hashing"}).fit(table)
    assert encoder.drift(table)["column"].to_pylist() == ["n", "c", "h"]


def test_a_stream_gives_the_report_of_the_whole_table():
    encoder = lw.OneHotEncoder().fit({"c": column(a=5, b=3, _=2)})
    new = pa.table({"c": column(b=4, z=3, a=9, _=1)})
    assert encoder.drift(new.to_reader(max_chunksize=3)).equals(encoder.drift(new))
