"""Particular values, types and errors, on each target."""

import dataclasses
import datetime as dt
import unicodedata
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from export.targets import assert_agrees
from support import quietly

import levelwise as lw
from levelwise.kernels.text import WHITESPACE


def table(values, type_=None):
    return pa.table({"c": pa.array(values, type_)})


def test_worked_example(target):
    encoder = lw.OrdinalEncoder().fit(table([10, 20, 40]))
    found = target.encode(encoder, table([38, 99, 15, 16, None]))
    np.testing.assert_array_equal(found[:, 0], [2, 2, 0, 1, np.nan])


def test_an_unseen_value_among_many_levels_is_not_the_first_level(target):
    encoder = lw.LabelEncoder().fit(table([f"level {n:02}" for n in range(40)]))
    found = target.encode(encoder, table(["level 00", "level 39", "other", None]))
    assert found[:, 0].tolist() == [0, 39, -1, -1]


def test_numbers_between_and_beyond_many_levels(target):
    encoder = lw.OrdinalEncoder().fit(table(range(0, 100, 2)))
    found = target.encode(encoder, table([3, 500, -7, -0.0, 1.7976931348623157e308]))
    assert found[:, 0].tolist() == [1, 49, 0, 0, 49]


def test_infinity_has_a_nearest_level(quick_target):
    encoder = lw.OrdinalEncoder().fit(table([*range(49), np.inf]))
    new = [1e300, *([np.inf, -np.inf] if quick_target.holds_infinity else [])]
    assert quick_target.encode(encoder, table(new))[:, 0].tolist() == [48, 49, 0][: len(new)]


@pytest.mark.parametrize("size", [0, 40], ids=["case", "join"])
def test_levels_that_a_literal_or_a_cast_could_change(target, size):
    levels = ["a\u200cb", "a\xa0b", "${x}", "a b", "ab", "à", "x" * 300, "x" * 300 + "y", "\\"]
    order = [*levels, *(f"level {n}" for n in range(size))]
    encoder = lw.OrdinalEncoder(order=order).fit(table(order))
    assert target.encode(encoder, table(levels))[:, 0].tolist() == list(range(len(levels)))


def test_a_4_byte_float_is_its_shortest_decimal(engine):
    levels = [-2.7182817, 1e-7, 0.1, 0.12345679, 1000.00006, 1234567.1, 16777216]
    new = table(levels) if engine.dialect == "sqlite" else table(levels, pa.float32())
    found = engine.encode(lw.LabelEncoder().fit(table(levels)), new)
    assert found[:, 0].tolist() == list(range(len(levels)))


def test_an_8_byte_float_keeps_every_digit(engine):
    levels = [0.0, 0.1, float(np.float32(0.1)), 2.0**62]
    found = engine.encode(lw.LabelEncoder().fit(table(levels)), table([-0.0, *levels]))
    assert found[:, 0].tolist() == [0, 0, 1, 2, 3]


def test_numbers_in_text_are_trimmed_and_read_whole(quick_engine):
    encoder = lw.LabelEncoder().fit(table([0, 2]))
    assert quick_engine.encode(encoder, table(["\xa02\t", "\u3000"]))[:, 0].tolist() == [1, -1]
    if quick_engine.dialect != "postgres":  # Its cast stops the query.
        assert quick_engine.encode(encoder, table(["2 kg", "none"]))[:, 0].tolist() == [-1, -1]


def test_every_capital_is_lowered(quick_engine):
    letters = [chr(point) for point in range(0x20000) if not 0xD800 <= point < 0xE000]
    lowered = pc.utf8_lower(letters).to_pylist()
    capitals = [letter for letter, lower in zip(letters, lowered, strict=True) if letter != lower]
    capitals = [letter for letter in capitals if unicodedata.is_normalized("NFC", letter)]
    words = ["".join(capitals[at : at + 20]) for at in range(0, len(capitals), 20)]
    levels = pc.utf8_lower(words).to_pylist()
    encoder = lw.OrdinalEncoder(order=levels).fit(table(levels))
    assert quick_engine.encode(encoder, table(words))[:, 0].tolist() == list(range(len(words)))


def test_floats_survive_to_the_last_bit(target):
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 0x7FE << 52, 300).view(np.float64) * rng.choice([-1, 1], 300)
    edges = [5e-324, 2.2250738585072014e-308, 1e300, 0.1, 0.5, 2.0**31, 2.0**53 + 2, 1e22, 1e23]
    numbers = np.concatenate([bits, rng.random(300), edges])
    rows = table(range(len(numbers)))
    encoder = lw.ContrastEncoder(coding=numbers[:, None]).fit(rows)
    np.testing.assert_array_equal(target.encode(encoder, rows)[:, 0], numbers)


def test_all_white_space_is_trimmed_and_nothing_else(target):
    encoder = lw.LabelEncoder().fit(table(["a", "a b"]))
    padded = [f"{blank}a{blank}{blank}" for blank in WHITESPACE]
    new = table([*padded, WHITESPACE + "a b" + WHITESPACE, "\u200ba", "\x1fa", "a  b", WHITESPACE])
    assert target.encode(encoder, new)[:, 0].tolist() == [0] * len(padded) + [1, -1, -1, -1, -1]


def test_case_and_accents(target):
    levels = ["café", "kelvin", "οδοσ", "привет", "J\u030c"]
    new = ["CAFÉ", unicodedata.normalize("NFD", "CAFÉ"), "\u212aELVİN", "ΟΔΟΣ", "ПРИВЕТ", "cafe"]
    new.append(levels[-1])
    found = target.encode(lw.LabelEncoder().fit(table(levels)), table(new))
    assert found[:, 0].tolist() == [1, 1, 2, 3, 4, -1, 0]


def wide(text):
    return "".join(chr(ord(character) + 0xFEE0) for character in text)


@pytest.mark.parametrize("kind", [lw.OneHotEncoder, lw.MultiHotEncoder])
def test_width_and_a_final_full_stop_are_ignored(target, kind):
    encoder = kind().fit(table(["Female", "Male", "Male", "MALE.", "n.a."]))
    matches = {"Male.": 1, wide("MALE"): 1, "female.": 0, wide("Female."): 0, " N.A ": 2}
    strangers = ["Male..", "Male .", ".", ".Male"]
    found = target.encode(encoder, table([*matches, *strangers]))
    assert found.tolist() == np.eye(4)[[*matches.values(), 3, 3, 3, 3], :3].tolist()


def test_levels_that_are_not_loose_ignore_only_case(quick_target):
    encoder = lw.LabelEncoder().fit(table(["Male"]))
    levels = encoder.state_.levels
    levels["c"] = dataclasses.replace(levels["c"], loose=False)
    found = quick_target.encode(encoder, table(["MALE", "Male.", wide("Male")]))
    assert found[:, 0].tolist() == [0, -1, -1]


def test_full_width_digits_match_a_level_but_have_no_nearest(quick_target):
    encoder = lw.OrdinalEncoder().fit(table(["10", "21"]))
    found = quick_target.encode(encoder, table([wide("21"), wide("20"), "20."]))
    np.testing.assert_array_equal(found[:, 0], [1, np.nan, 1])


def test_half_composed_text_is_unseen_where_there_is_no_nfc(quick_target):
    encoder = lw.LabelEncoder().fit(table(["éé"]))
    assert quick_target.encode(encoder, table(["ée\u0301"])) == (0 if quick_target.composes else -1)


@pytest.mark.parametrize("order", [None, "natural"])
def test_times_with_a_zone(target, order):
    start = dt.datetime(2024, 3, 31, 0, 30, tzinfo=dt.UTC)
    times = [start + dt.timedelta(minutes=20 * n, microseconds=n) for n in range(9)]
    type_ = pa.timestamp("us", "UTC")
    encoder = lw.LabelEncoder(order=order).fit(table(times[::3], type_))
    assert_agrees(target, encoder, table([*times, None], type_))


@pytest.mark.parametrize(
    "new",
    [
        table([0.1, 2.0, 2.5, float("nan")], pa.float32()),
        table([Decimal("0.10"), Decimal("2"), Decimal(2**53 + 1), None], pa.decimal128(30, 2)),
        table(["0.1", " 02 ", "2e0", "", str(2**53 + 1), str(2**53)]),
    ],
    ids=["float32", "decimal", "text"],
)
def test_numbers_match_across_column_types(engine, new):
    if engine.dialect == "sqlite":  # It has neither 4-byte floats nor decimals.
        new = new.cast(pa.schema({"c": "double" if new["c"].type == pa.float32() else "string"}))
    encoder = lw.LabelEncoder().fit(
        table([Decimal("0.1"), 2, 2**53 + 1, None], pa.decimal128(30, 2))
    )
    assert_agrees(engine, encoder, new)


def test_numbers_in_a_text_column_match_or_stop_the_query(engine):
    assert_agrees(engine, lw.LabelEncoder().fit(table(["1", "20", "x"])), table([20, 3, None]))
    with pytest.raises(engine.error, match="fitted as text and holds a number: 2108"):
        engine.encode(lw.LabelEncoder().fit(table(["02108", "x"])), table([2108]))


@pytest.mark.parametrize(
    ("encoder", "bad", "message"),
    [
        (lw.OneHotEncoder(unknown="error"), "ferry", "training did not have"),
        (lw.OneHotEncoder(unknown="error", order=["bus", "car", "tram"]), "tram", "did not have"),
        (lw.OneHotEncoder(unknown="error"), None, "has a missing value"),
        (lw.LabelEncoder(missing="error"), " ", "has a missing value"),
        (lw.DummyEncoder(dtype="uint8"), "ferry", "dtype uint8 cannot hold"),
        (lw.LabelEncoder(dtype="uint8"), "ferry", "dtype uint8 cannot hold"),
        (lw.MultiHotEncoder(unknown="error"), "bus;ferry", "training did not have"),
        (lw.MultiHotEncoder(missing="error"), None, "has a missing value"),
        (lw.MultiHotEncoder(unknown="nan", dtype="int8"), "ferry", "dtype int8 cannot hold"),
    ],
)
def test_what_transform_refuses_stops_the_target(quick_target, encoder, bad, message):
    good = table(["bus", "car"])
    encoder.fit(good)
    assert_agrees(quick_target, encoder, good)
    with pytest.raises(lw.DataError):
        encoder.transform(table(["bus", bad]))
    with pytest.raises(quick_target.error, match=f'Column "c" .*{message}'):
        quick_target.encode(encoder, table(["bus", bad]))


@pytest.mark.parametrize("size", [2, 50])
def test_the_error_names_the_unseen_value(engine, size):
    good = table([f"level {n}" for n in range(size)])
    encoder = lw.LabelEncoder(unknown="error").fit(good)
    assert_agrees(engine, encoder, good)
    with pytest.raises(engine.error, match="training did not have: ferry"):
        engine.encode(encoder, table(["level 1", "ferry"]))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
def test_dtypes(quick_target, dtype):
    kind = lw.DummyEncoder if "float" in dtype else lw.OneHotEncoder
    assert_agrees(quick_target, kind(dtype=dtype).fit(table(list("abb"))), table(list("abc")))


@pytest.mark.parametrize("separator", [", ", "\\|", "and→"])
def test_separators(target, separator):
    cells = [separator.join(items) for items in (["x", "y"], ["", "Y", "", "z"], ["w"], [""])]
    encoder = lw.MultiHotEncoder(separator=separator).fit(table([cells[0], "z"]))
    assert_agrees(target, encoder, table(cells))


def test_cells_that_hold_lists(target):
    encoder = lw.MultiHotEncoder().fit(table([["a;b", "c"], ["d"]]))
    new = table([["c", " A;B"], ["a"], [], None, ["d", None, "d"]])
    if target.dialect in ("sqlite", "mysql"):
        with pytest.raises(lw.ExportError, match='column "c": its cells hold lists'):
            encoder.to_sql("t", target.dialect)
    else:
        assert_agrees(target, encoder, new)


@pytest.mark.parametrize("ngram", [1, 6])
def test_similarity_of_short_text(engine, ngram):
    encoder = lw.SimilarityEncoder(ngram=ngram).fit(table(["a", "Éé", "banana"]))
    assert_agrees(engine, encoder, table(["A", "éÉ", "ЖжЖ", "bananas", None]))


@pytest.mark.parametrize("method", [lw.OrdinalEncoder, lw.MultiHotEncoder, lw.TargetEncoder])
@pytest.mark.parametrize("cells", [[], [None]], ids=["no rows", "only missing"])
def test_tables_with_nothing_in_them(quick_target, method, cells):
    encoder = method().fit(table(["1", "2", "2"]), [1.0, 2.0, 4.0])
    assert_agrees(quick_target, encoder, table(cells, pa.string()))


def test_columns_that_had_one_level_or_none(quick_target):
    columns = {"one": ["a", "a"], "none": pa.array([None, None], pa.string()), "two": ["a", "b"]}
    new = pa.table({name: ["a", "c", None] for name in columns})
    for kind in (lw.DummyEncoder, lw.LabelEncoder):
        assert_agrees(quick_target, kind().fit(pa.table(columns)), new)
    assert_agrees(quick_target, lw.OrdinalEncoder().fit(table([5])), table([4, 5, None]))


def test_the_joint_score_with_numbers(target):
    rng = np.random.default_rng(1)
    a, b, x = rng.integers(0, 6, 900), rng.integers(0, 9, 900), rng.normal(size=900)
    y = (a * b) % 5 + np.abs(x) + rng.normal(size=900) / 4
    x[::50], x[-2:] = np.nan, [1e6, -np.inf if target.holds_infinity else -1e300]
    rows = pa.table({"a": a.astype(str), "b": b.astype(str), "x": x, "n": np.arange(900) % 7})
    with quietly():
        encoder = lw.TableEncoder(joint=True).fit(rows[:800], y[:800])
    score = next(block for block in encoder.state_.blocks if hasattr(block, "slopes"))
    assert score.slopes
    assert any(len(term.columns) == 2 for term in score.terms)
    assert_agrees(target, encoder, rows[800:])
    if target.dialect not in ("onnx", "spark"):
        assert target.self_test(encoder) == []
    if target.dialect in ("sqlite", "mysql"):  # Their casts make 0 of any text.
        with pytest.raises(target.error, match='"x" has a value that is not a number: oops'):
            target.encode(encoder, rows[:1].set_column(2, "x", [["oops"]]))


@pytest.mark.parametrize("levels", [["18-24", "25-34"], ["2024-01", "2024-02"]])
def test_nearest_level_of_a_label_is_refused_and_the_remedies_work(quick_target, levels):
    with pytest.raises(lw.ExportError, match=f'column "c": .*nearest level.*"{levels[0]}"'):
        quick_target.encode(lw.OrdinalEncoder().fit(table(levels)), table(levels))
    for remedy in ({"order": levels}, {"unknown": "nan"}):
        encoder = lw.OrdinalEncoder(**remedy).fit(table(levels))
        assert_agrees(quick_target, encoder, table([*levels, "30", "2024-03"]))


def test_times_finer_than_microseconds_are_refused(quick_target):
    times = table([1, 2], pa.timestamp("ns"))
    encoder = lw.LabelEncoder().fit(times)
    with pytest.raises(lw.ExportError, match="Round the times"):
        quick_target.encode(encoder, table([1], pa.timestamp("us")))
