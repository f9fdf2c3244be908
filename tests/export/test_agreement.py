"""One fitted encoder gives the same bits by every road."""

import datetime as dt
import os
import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from export.targets import assert_agrees, transformed
from support import ALL_METHODS, OPEN_ENDED, encoder_for, quietly, records

import levelwise as lw

WORDS = [
    *["red", "Green", "BLUE", "NA", "null", "None", "two words", "-1", "020", "1.50", "slot_1"],
    *["it's", 'a"b', "back\\slash", "end\\", "--x", "/*", "%s", "a_b", "?", ":x", "$1", "$$"],
    *["${env:HOME}", "{0}", "`", "select", "a\nb", "a\rb", "a\tb", "a\0b", "a\u200bb"],
    *[
        "a\u200cb",
        "a\xa0b",
        "$(x)",
        "{x:String}",
        "à",
        "etc.",
        ".",
        "\uff37ide",
        "a level of well over thirty characters",
    ],
    *["café", "Ångström", "Москва", "ΟΔΟΣ", "straße", "İzmir", "東京", "한글", "😀", "\U00010400"],
]
BLANKS = ["", "", "", " ", "  ", "\t", "\r\n", "\xa0", " \u3000 "]
DAY, MOMENT = dt.date(2024, 2, 27), dt.datetime(1969, 12, 31, 23, 59, 50)
POOLS = {
    "word": (pa.string(), WORDS),
    "code": (pa.string(), [f"{n * 1.5:g}" for n in range(-20, 70)]),
    "count": (pa.int64(), list(range(-30, 150, 2))),
    "id": (pa.int64(), [7, *range(2**53 - 2, 2**53 + 4), -(2**63), 2**63 - 1]),
    "size": (pa.float64(), [0.0, 0.1, 1 / 3, -2.5, 3.0, 1e-7, 1e18, 1e300, np.inf, np.nan]),
    "flag": (pa.bool_(), [True, False]),
    "day": (pa.date32(), [DAY + dt.timedelta(n) for n in range(0, 90, 2)]),
    "moment": (pa.timestamp("us"), [MOMENT + dt.timedelta(0, 2.4999 * n) for n in range(9)]),
}
ORDERED = ["ordinal", "thermometer", "polynomial", "difference"]
NAMED_AFTER_LEVELS = ["onehot", "dummy", "effect", "helmert", "multihot", "similarity", "auto"]
# What each target has no exact way to do.
UNSUPPORTED = {"sqlite": ["hashing"], "onnx": OPEN_ENDED}
# Set it higher for a longer search.
ROUNDS = int(os.environ.get("LEVELWISE_EXPORT_ROUNDS", "3"))


def disguised(word, rng, target):
    word = rng.choice([word, word, word.upper(), word.lower()])
    word = unicodedata.normalize("NFC", word) + rng.choice(["", "", "", "", ".", ".", "..", " ."])
    if rng.random() < 0.2:
        word = "".join(
            rng.choice([c, chr(ord(c) + 0xFEE0)]) if "!" <= c <= "~" else c for c in word
        )
    if target.composes and rng.random() < 0.3:
        word = unicodedata.normalize("NFD", word)
    return rng.choice(BLANKS) + word + rng.choice(BLANKS)


def draw_tables(rng, kinds, target, method):
    """Training rows with skewed levels, and new rows with unseen, missing and untidy values."""
    train, new = {}, {}
    splits = target.dialect == "sqlite" and method in ("multihot", "similarity")
    no_nul = splits or not target.holds_nul
    for kind in kinds:
        type_, pool = POOLS[kind]
        pool = [value for value in pool if not (no_nul and "\0" in str(value))]
        pool = [value for value in pool if target.holds_infinity or value != np.inf]
        if target.dialect == "mysql" and method in NAMED_AFTER_LEVELS:
            pool = [value for value in pool if max(str(value)) <= "\uffff"]
        seen = rng.sample(pool, min(len(pool), rng.choice([2, 5, 9, 38])))
        weights = [1 / rank for rank in range(1, len(seen) + 1)]
        old = [*seen, *rng.choices(seen, weights, k=119 - len(seen)), rng.choice([None, seen[0]])]
        fresh = [*seen, *rng.choices(pool, k=58 - len(seen))]
        if kind == "word":
            old[-2] = rng.choice([old[-2], old[-2], old[0].swapcase()])
        if type_ == pa.string():
            fresh = [disguised(word, rng, target) for word in fresh]
            if method == "multihot":
                old = [
                    cell and ";".join([cell, *rng.sample(seen, rng.randrange(2))]) for cell in old
                ]
                fresh = [";".join([cell, *rng.sample(fresh, rng.randrange(3))]) for cell in fresh]
        fresh += [None, " " if type_ == pa.string() else None]
        train[kind], new[kind] = (pa.array(rng.sample(v, len(v)), type_) for v in (old, fresh))
    return pa.table(train), pa.table(new)


def draw_case(method, seed, target):
    rng = random.Random(f"{method} {seed} {target.dialect}")
    kinds = list(POOLS)
    if method in ORDERED:
        kinds = ["code", "count", "id", "size", "day", "moment"]
    elif method in (*OPEN_ENDED, "multihot"):
        kinds = ["code", "flag", "count", "id"] if target.dialect != "onnx" else ["code"]
    kinds = rng.sample(kinds, min(len(kinds), 2))
    kinds += ["word"] * (method not in ORDERED and "word" not in kinds)
    train, new = draw_tables(rng, kinds, target, method)
    options = {
        "unknown": rng.choice(["auto", "auto", "nan"]),
        "missing": rng.choice(["level", "level", "ignore", "nan"]),
        "min_count": rng.choice([None, None, 3]),
        "case": rng.choice(["auto", "auto", "fold", "keep"]),
        "dtype": rng.choice([None, None, None if method in ("auto", "similarity") else "float32"]),
    }
    if method != "multihot" and rng.random() < 0.5:
        options["order"] = {kind: "natural" for kind in kinds if kind not in ("word", "flag")}
    if method in ("target", "response", "woe", "auto") and seed % 2:
        options |= {"hierarchy": {kinds[0]: kinds[1:]}, "interactions": [kinds[:2]]}
    if method == "auto":
        options |= {"columns": kinds, "joint": seed % 3 != 2}
    classes = {"woe": 2, "response": 3}.get(method) or rng.choice([2, 50])
    # A target that depends on the columns gives the joint score something to learn.
    rows = zip(*train.to_pydict().values(), strict=True)
    y = [(sum(len(str(v)) ** 2 for v in row) + (rng.random() < 0.2)) % classes for row in rows]
    with quietly():
        return encoder_for(method, **options).fit(train, np.array(y)), new


@pytest.mark.parametrize("method", ALL_METHODS)
def test_every_road_gives_the_same_numbers(target, method, tmp_path):
    for seed in [1] if target.dialect == "spark" and ROUNDS <= 3 else range(ROUNDS):
        encoder, new = draw_case(method, seed, target)
        expected = transformed(encoder, new)
        with quietly():
            by_row = [list(encoder.transform_row(row).values()) for row in records(new)]
        np.testing.assert_array_equal(np.array(by_row, float), expected)
        encoder.save(tmp_path / "encoder.json")
        reloaded = lw.load(tmp_path / "encoder.json")
        np.testing.assert_array_equal(transformed(reloaded, new), expected)
        if method in UNSUPPORTED.get(target.dialect, ()):
            with pytest.raises(lw.ExportError, match=f"cannot express column .*{method}"):
                target.encode(reloaded, new)
        elif method == "text" and encoder.unknown == "auto":
            with pytest.raises(lw.ExportError, match="Use ngrams=False"):
                target.encode(reloaded, new)
        else:
            assert_agrees(target, reloaded, new)
            if target.dialect not in ("onnx", "spark") and seed == 1:
                assert target.self_test(reloaded) == []
