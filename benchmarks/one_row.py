"""One row, and frames of a few, beside a hand-written dict lookup and scikit-learn.

Run with `python benchmarks/one_row.py [--rows 3000]`.
"""

import argparse
import warnings

import numpy as np
from harness import make_table, print_header, print_row, race
from sklearn import compose, preprocessing

import levelwise as lw

LEVELS = (2, 3, 4, 5, 6, 7, 8, 5, 4, 12, 25) * 4
SERVED = 500


def serving(encode, rows):
    def job():
        for row in rows:
            result = encode(row)
        return result

    return job


def by_hand(encoder, table):
    """What one would write in a service: no cleaning, no types, and no word of unseen values."""
    if isinstance(encoder, lw.OneHotEncoder):
        zeros = dict.fromkeys(encoder.get_feature_names_out(), 0.0)
        names = {c: {level: f"{c}_{level}" for level in own} for c, own in encoder.levels_.items()}

        def indicators(row):
            out = zeros.copy()
            for column, own in names.items():
                out[own[row[column]]] = 1.0
            return out

        return indicators
    encoded = encoder.transform(table)
    tables = {c: dict(zip(table[c], encoded[c].tolist(), strict=True)) for c in table}
    return lambda row: {column: own.get(row[column]) for column, own in tables.items()}


def against_peers(n_rows):
    table, target = make_table(n_rows, LEVELS)
    table = table.to_pandas()
    rows = table.head(SERVED).to_dict("records")
    last = table.iloc[[len(rows) - 1]]
    pairs = {
        "one-hot": (lw.OneHotEncoder(), preprocessing.OneHotEncoder(sparse_output=False)),
        "label": (lw.LabelEncoder(), preprocessing.OrdinalEncoder()),
        "target": (lw.TargetEncoder(smoothing=10), preprocessing.TargetEncoder(smooth=10)),
    }
    for name, (ours, theirs) in pairs.items():
        ours.fit(table, target), theirs.fit(table, target)
        jobs = {"levelwise": ours.transform_row, "dict by hand": by_hand(ours, table)}
        times, results = race({peer: serving(encode, rows) for peer, encode in jobs.items()})
        times = {peer: seconds / len(rows) for peer, seconds in times.items()}
        slow, expected = race({"scikit-learn": lambda theirs=theirs: theirs.transform(last)})
        assert results["levelwise"] == results["dict by hand"]
        np.testing.assert_allclose([*results["levelwise"].values()], expected["scikit-learn"][0])
        print_row(f"one row, {name}", times | slow)


def against_levels():
    jobs = {}
    for name, n_levels in {"levelwise": 50_000, "with 100 levels": 100}.items():
        words = [f"level_{i}" for i in range(n_levels)]
        encoder = lw.TargetEncoder().fit({"c": words}, np.arange(n_levels))
        rows = [{"c": words[i * 97 % n_levels]} for i in range(SERVED)]
        jobs[name] = serving(encoder.transform_row, rows)
    times = {name: seconds / SERVED for name, seconds in race(jobs)[0].items()}
    print_row("one value, target, 50,000 levels", times)


def small_frames(n_rows):
    """The shape of a housing table: 44 columns of text beside 36 of numbers, as pandas."""
    table, _ = make_table(n_rows, LEVELS)
    numbers = np.random.default_rng(0).integers(1_000, size=(36, n_rows))
    X = table.to_pandas().assign(
        **{f"n{i}": own if i % 3 else own / 2 for i, own in enumerate(numbers)}
    )
    indicators = preprocessing.OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    steps = [("text", indicators, table.column_names)]
    encoders = {
        "levelwise": lw.OneHotEncoder(table.column_names).fit(X),
        "ColumnTransformer": compose.ColumnTransformer(steps, remainder="passthrough").fit(X),
    }
    for size in (1, 10, 100):
        frames = [X[at : at + size].copy() for at in range(10)]
        times, results = race({name: serving(e.transform, frames) for name, e in encoders.items()})
        np.testing.assert_allclose(*results.values())
        each = {name: seconds / len(frames) for name, seconds in times.items()}
        print_row(f"`transform` of {size} by 80 columns, pandas", each)


def main(n_rows=3_000):
    warnings.simplefilter("ignore", lw.LeakageWarning)
    print_header()
    against_peers(n_rows)
    against_levels()
    small_frames(n_rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000)
    main(parser.parse_args().rows)
