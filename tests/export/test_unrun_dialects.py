"""Dialects without an engine here. sqlglot reads each, and DuckDB runs what it has read.

That checks their syntax and logic, and says nothing of how their own engines behave.
"""

import re

import numpy as np
import pyarrow as pa
import pytest
from export.targets import DuckDB, assert_agrees
from support import quietly

import levelwise as lw

sqlglot = pytest.importorskip("sqlglot")
exp = pytest.importorskip("sqlglot").exp

UNRUN = ["bigquery", "snowflake", "tsql", "trino", "redshift"]
ROWS = pa.table({"c": ["a", "b"]})


def _is_text(node):
    node = node.unnest()
    return isinstance(node, exp.DPipe) or node.is_string or node.name == "CHR"


def _for_duckdb(node):
    """What sqlglot does not translate. The node's children have been translated already."""
    if isinstance(node, exp.Collate):
        return node.this
    if isinstance(node, exp.Normalize):
        return exp.Anonymous(this="NFC_NORMALIZE", expressions=[node.this])
    if isinstance(node, exp.National):
        return exp.Literal.string(node.name)
    if isinstance(node, exp.Anonymous) and node.name in ("NCHAR", "FROM_VARBYTE"):
        name = "CHR" if node.name == "NCHAR" else "DECODE"
        return exp.Anonymous(this=name, expressions=node.expressions[:1])
    if isinstance(node, exp.Add) and _is_text(node.this):
        return exp.DPipe(this=node.this, expression=node.expression)
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.Convert):
        return exp.Literal.string(bytes.fromhex(node.this.expression.name).decode("utf-16-le"))
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.Unhex):
        return exp.Anonymous(this="DECODE", expressions=[node.this])
    if node.is_string:
        unescaped = re.sub(r"\\u([0-9a-f]{4})", lambda code: chr(int(code[1], 16)), node.name)
        return exp.Literal.string(unescaped)
    return node


class Translated(DuckDB):
    def __init__(self, dialect):
        super().__init__()
        self.dialect = dialect

    def fetch(self, query):
        tree = sqlglot.parse_one(query, self.dialect)
        for node in reversed(list(tree.walk())):
            if (translated := _for_duckdb(node)) is not node:
                node.replace(translated)
        return super().fetch(tree.sql("duckdb"))


@pytest.fixture(scope="module")
def fitted():
    words = ["it's", "end\\", "Zoë", "a\u200cb", "$(x)", "a\nb", "x" * 300]
    rows = pa.table(
        {
            "few": (words * 6)[:40],
            "many": [*words, *(f"w{n}" for n in range(33))],
            "size": np.arange(40) / 3,
        }
    )
    encoder = lw.TargetEncoder(
        rows.column_names, order={"size": "natural"}, interactions=[("few", "many")]
    )
    with quietly():
        encoder.fit(rows[:36], np.arange(36.0))
    untidy = {"few": ["\xa0ZOË ", None], "many": ["\uff377.\t", "w7 ."], "size": [500.0, None]}
    return encoder, pa.concat_tables([rows, pa.table(untidy)])


@pytest.mark.parametrize("dialect", UNRUN)
def test_the_same_numbers_when_translated_back(dialect, fitted):
    assert_agrees(Translated(dialect), *fitted)


@pytest.mark.parametrize("dialect", UNRUN)
def test_the_self_test_passes_when_translated_back(dialect, fitted):
    assert Translated(dialect).self_test(fitted[0]) == []


@pytest.mark.parametrize("dialect", UNRUN)
def test_they_are_marked_as_not_run(dialect):
    first = lw.CountEncoder().fit(ROWS).to_sql("t", dialect).partition("\n")[0]
    assert first.startswith("-- Not run on")
    assert "self-test" in first


@pytest.mark.parametrize("dialect", UNRUN)
def test_an_unseen_value_can_stop_the_query(dialect):
    encoder = lw.LabelEncoder(unknown="error").fit(ROWS)
    assert_agrees(Translated(dialect), encoder, ROWS)
    with pytest.raises(DuckDB.error, match="training did not have: ferry"):
        Translated(dialect).encode(encoder, pa.table({"c": ["ferry"]}))


@pytest.mark.parametrize(("dialect", "length"), [("tsql", "MAX"), ("redshift", "65535")])
def test_no_cast_cuts_text(dialect, length, fitted):
    tree = sqlglot.parse_one(fitted[0].to_sql("t", dialect), dialect)
    types = [c.to for c in tree.find_all(exp.Cast) if c.to.is_type(*exp.DataType.TEXT_TYPES)]
    assert {type_.expressions[0].name.upper() for type_ in types} == {length}


@pytest.mark.parametrize("dialect", ["bigquery", "redshift"])
def test_no_values_list_where_the_engine_has_none(dialect, fitted):
    assert "VALUES" not in fitted[0].to_sql("t", dialect)


@pytest.mark.parametrize("dialect", ["tsql", "redshift"])
def test_no_key_ends_in_a_space_where_such_spaces_are_ignored(dialect):
    encoder = lw.LabelEncoder().fit(pa.table({"c": ["a", "a ."]}))
    assert "'a '" not in encoder.to_sql("t", dialect)
    found = Translated(dialect).encode(encoder, pa.table({"c": ["A.", "A .", "a.."]}))
    assert found[:, 0].tolist() == [0, 1, -1]


def test_tsql_nests_case_ten_deep_at_most(fitted):
    def depth(node):
        return isinstance(node, exp.Case) + max(map(depth, node.iter_expressions()), default=0)

    assert depth(sqlglot.parse_one(fitted[0].to_sql(None, "tsql", self_test=True), "tsql")) <= 10


def test_snowflake_gets_short_lists_and_no_bare_fractions():
    encoder = lw.TargetEncoder(smoothing=1)
    encoder.fit(pa.table({"c": range(16_385)}), np.arange(16_385) / 7)
    query = encoder.to_sql("t", "snowflake")
    lists = [part.partition("\n)")[0] for part in query.split("VALUES")[1:]]
    assert max(rows.count("\n") for rows in lists) == 16_384
    assert "e0" not in query


def test_a_query_too_long_for_bigquery_is_refused():
    encoder = lw.LabelEncoder().fit(pa.table({"c": [f"{n:x>1000}" for n in range(1_000)]}))
    with pytest.raises(lw.ExportError, match=r'BigQuery takes 1,000,000\. Column "c"'):
        encoder.to_sql("t", "bigquery")


@pytest.mark.parametrize("dialect", UNRUN)
@pytest.mark.parametrize("kind", [lw.HashingEncoder, lw.MultiHotEncoder, lw.SimilarityEncoder])
def test_schemes_that_they_lack_are_refused(dialect, kind):
    with pytest.raises(lw.ExportError, match=r'cannot express column "c": .* Use another scheme'):
        kind().fit(ROWS).to_sql("t", dialect)
