import numpy as np
import pyarrow as pa
import pytest
from export.targets import Onnx, SQLite

import levelwise as lw


@pytest.fixture
def saved(tmp_path):
    rows = pa.table({"City": ["Zürich", "Bern"]})
    lw.OneHotEncoder().fit(rows).save(tmp_path / "enc.json")
    return tmp_path / "enc.json"


def test_sql_goes_to_standard_output_or_a_file(cli, saved):
    arguments = ("export", saved, "--sql", "sqlite", "--table", "t", "--keep", "id,city")
    code, out, err = cli(*arguments)
    assert (code, err) == (0, "")
    engine = SQLite()
    engine.load("t", pa.table({"id": [7], "City": ["ZÜRICH"]}))
    names = ["id", "City", "City_Bern", "City_Zürich"]
    assert engine.fetch(out) == (names, [(7, "ZÜRICH", 0.0, 1.0)])
    assert cli(*arguments, "-o", saved.with_suffix(".sql"))[:2] == (0, "")
    assert saved.with_suffix(".sql").read_bytes() == out.encode()


def test_a_self_test_needs_no_table(cli, saved):
    code, out, err = cli("export", saved, "--sql", "sqlite", "--self-test")
    assert (code, err) == (0, "")
    assert SQLite().fetch(out) == (["output", "input", "expected", "found"], [])


def test_onnx(cli, saved):
    runtime, path = Onnx(), saved.with_suffix(".onnx")
    assert cli("export", saved, "--onnx", path)[:2] == (0, "")
    (found,) = runtime.session(path).run(None, {"City": np.array([["bern"]], object)})
    assert found.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either"),
        (["--sql", "duckdb", "--table", "t", "--onnx", "m.onnx"], "Give either"),
        (["--sql", "duckdb"], "needs --table"),
        (["--onnx", "m.onnx", "--keep", "id"], "go with --sql"),
        (["--onnx", "m.onnx", "--self-test"], "go with --sql"),
        (["--onnx", "-"], "name of a file"),
        (["--sql", "duck", "--table", "t"], 'Did you mean "duckdb"'),
    ],
)
def test_bad_usage(cli, saved, arguments, message):
    code, out, err = cli("export", saved, *arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_the_encoder_is_never_overwritten(cli, saved):
    before = saved.read_bytes()
    assert cli("export", saved, "--onnx", saved).code == 2
    assert saved.read_bytes() == before


def test_a_refusal_leaves_an_earlier_export_alone(cli, saved):
    lw.HashingEncoder().fit(pa.table({"City": ["Bern"]})).save(saved)
    earlier = saved.with_suffix(".sql")
    earlier.write_text("earlier")
    code, _, err = cli("export", saved, "--sql", "sqlite", "--table", "t", "-o", earlier)
    assert code == 1
    assert 'SQLite cannot express column "City"' in err
    assert earlier.read_text() == "earlier"
