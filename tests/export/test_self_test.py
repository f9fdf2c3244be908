"""The self-test gives no rows on a sound engine, and finds faults that are planted in one."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from export.targets import ClickHouse, DuckDB, MySQL
from support import quietly

import levelwise as lw
from levelwise.export.sql.dialects import DIALECTS

LONG = "a level that goes on for well over thirty characters"


def labels(levels, **options):
    return lw.LabelEncoder(**options).fit(pa.table({"c": levels}))


def test_a_sound_engine_gives_no_rows(engine):
    start = dt.datetime(2024, 3, 31, 0, 30)
    words = ["it's", "end\\", "Zoë", "a\u200cb", "${x}", LONG, *(f"w{n}" for n in range(34))]
    columns = {
        "word": words,
        "probe": ["mW", "MW"] * 20,
        "count": range(0, 80, 2),
        "size": np.arange(40) / 3,
        "flag": [True, False] * 20,
        "time": [start + dt.timedelta(hours=n % 3) for n in range(40)],
        "zoned": [start.replace(tzinfo=dt.UTC) + dt.timedelta(n % 3) for n in range(40)],
    }
    encoder = lw.TargetEncoder(
        list(columns), order={"count": "natural"}, interactions=[("word", "flag")]
    )
    with quietly():
        encoder.fit(pa.table(columns | {"passed": ["x"] * 40}), np.arange(40.0))
    assert engine.self_test(encoder) == []


def test_lists(engine):
    if engine.dialect in ("sqlite", "mysql"):
        pytest.skip("has no lists")
    encoder = lw.MultiHotEncoder().fit(pa.table({"c": [["a", "É"], ["b"]]}))
    assert engine.self_test(encoder) == []


@pytest.mark.parametrize(
    "encoder",
    [
        lw.OneHotEncoder(unknown="error", missing="error"),
        lw.OneHotEncoder(sparse=True),
        lw.DummyEncoder(dtype="uint8"),
        lw.MultiHotEncoder(unknown="error"),
    ],
    ids=repr,
)
def test_values_that_transform_refuses_are_not_probed(quick_engine, encoder):
    assert quick_engine.self_test(encoder.fit(pa.table({"c": ["bus", "car"]}))) == []


def test_a_row_names_the_output_the_input_and_both_numbers(monkeypatch):
    monkeypatch.setattr(DIALECTS["duckdb"], "exact_text", "LEFT(CAST({} AS VARCHAR), 30)")
    assert ("c", repr(LONG), 0, -1) in DuckDB().self_test(labels(["short", LONG]))


@pytest.mark.parametrize(
    ("attribute", "fault", "levels", "probe"),
    [
        ("exact_text", "CAST({} AS VARCHAR) COLLATE NOCASE", ["mW", "MW"], "'mw'"),
        ("exact_text", "STRIP_ACCENTS({})", ["cafe"], r"'caf\xe9'"),
        ("trim", "TRIM({text}, ' ')", ["a"], r"'\t\xa0a\u3000\r\n'"),
        ("trim_stops", "{}", ["a"], "'a.'"),
        ("is_ascii", "{0} IS NOT NULL", ["a"], r"'\uff21\uff0e'"),
        ("nfc", "{0}", ["é"], r"'e\u0301'"),
        ("_codes", lambda self, text: "'?'", ["a", "a\u200cb"], r"'a\u200cb'"),
        ("as_number", "TRY_CAST({0} AS REAL)", [0.1, 1 / 3], repr(1 / 3)),
    ],
)
def test_planted_faults_are_found(monkeypatch, attribute, fault, levels, probe):
    with quietly():
        encoder = labels(levels)
    assert DuckDB().self_test(encoder) == []
    monkeypatch.setattr(DIALECTS["duckdb"], attribute, fault)
    if "COLLATE" in str(fault):
        monkeypatch.setattr(DIALECTS["duckdb"], "nfc", None)
    assert probe in [row[1] for row in DuckDB().self_test(encoder)]


def test_a_join_that_gives_zero_for_no_match_is_found(clickhouse):
    encoder = labels([f"level {n}" for n in range(40)])
    query = encoder.to_sql(dialect="clickhouse", self_test=True).replace("toNullable", "identity")
    assert ("c", "'never seen'", -1, 0) in ClickHouse(clickhouse).fetch(query)[1]


def test_a_collation_that_ignores_case_is_found(mysql):
    query = labels(["a", "b"], case="keep").to_sql(dialect="mysql", self_test=True)
    assert ("c", "'A'", -1, 0) in MySQL(mysql).fetch(query.replace("_bin", "_ai_ci"))[1]


def test_a_wrong_nearest_level_is_found():
    encoder = lw.OrdinalEncoder().fit(pa.table({"c": range(0, 100, 2)}))
    query = encoder.to_sql(self_test=True).replace("number_1 > ", "number_1 >= ")
    assert ("c", "1", 0, 1) in DuckDB().fetch(query)[1]


def test_an_encoder_that_encodes_nothing_has_no_self_test():
    with quietly():
        encoder = lw.OneHotEncoder([]).fit(pa.table({"c": [1.5, 2.5]}))
    with pytest.raises(lw.ExportError, match="no encoding to test"):
        encoder.to_sql(self_test=True)
