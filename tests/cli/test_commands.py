import io
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import levelwise as lw
from levelwise.cli.main import levelwise
from levelwise.cli.reading import ProgressBar
from levelwise.cli.wording import for_terminal, option_names

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def encoded(cli, staff):
    def encode(*options):
        result = cli("encode", staff, "-o", "out.parquet", "--save", "enc.json", *options)
        assert result.code == 0, result.err
        return lw.read_table("out.parquet")

    return encode


SALARY, ORDER = {"y": "salary"}, {"grade": ["Junior", "Mid", "Senior", "Lead"]}


@pytest.mark.parametrize(
    ("options", "parameters", "roles"),
    [
        ("--target SALARY", {}, SALARY),
        (
            "--order Grade=Junior,Mid,Senior,Lead --dtype float32",
            {"order": ORDER, "dtype": "f4"},
            {},
        ),
        (
            "--method dummy --method skills=multihot --reference city=Carlow",
            {"methods": {"*": lw.DummyEncoder(reference={"city": "Carlow"}), "skills": "multihot"}},
            {},
        ),
        (
            "--columns years,city --min-count 0.05 --max-levels 9 --missing nan --case fold",
            {"columns": ["years", "city"], "min_count": 0.05, "max_levels": 9, "missing": "nan"},
            {},
        ),
        (
            "--method dummy --drop skills,Postcode --reference city=Carlow --reference last",
            {
                "methods": {
                    "*": lw.DummyEncoder(reference="last"),
                    "city": lw.DummyEncoder(reference={"city": "Carlow"}),
                    "skills": "drop",
                    "postcode": "drop",
                }
            },
            {},
        ),
        (
            "--method postcode=hashing --buckets 4",
            {"methods": {"postcode": lw.HashingEncoder(n_buckets=4)}},
            {},
        ),
        (
            "--target salary --smoothing 3 --cv 4 --seed 7 --weights years --groups department",
            {"smoothing": 3, "cv": 4, "random_state": 7},
            {"y": "salary", "sample_weight": "years", "groups": "department"},
        ),
        (
            "--target salary --hierarchy postcode=city --interaction sex,grade --time years",
            {"hierarchy": {"postcode": "city"}, "interactions": [("sex", "grade")]},
            {"y": "salary", "time": "years"},
        ),
        ("--target salary --joint", {"joint": True}, SALARY),
        (
            "--target degree --missing-target ignore --task classification --max-onehot 2",
            {"missing_target": "ignore", "max_onehot": 2},
            {"y": "degree"},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::levelwise.LeftOutWarning")
def test_encode_is_the_library_plus_carried_columns(encoded, staff, options, parameters, roles):
    original, found = lw.read_table(staff), encoded(*options.split())
    expected = lw.TableEncoder(**parameters).fit_transform(original, **roles)
    carried = [name for name in found.column_names if name not in expected.column_names]
    np.testing.assert_equal(found.drop_columns(carried).to_pydict(), expected.to_pydict())
    assert {*roles.values(), "employee_id"} <= set(found.column_names)
    assert found.select(carried).equals(original.select(carried))


def test_apply_with_and_without_the_target(cli, encoded, staff, write):
    training = encoded("--target", "salary", "--method", "skills=drop")
    assert "skills" not in training.column_names
    assert cli("apply", "enc.json", staff, "-o", "again.csv", "--training-rows").code == 0
    again = lw.read_table("again.csv")
    assert again.column_names == training.column_names

    write("note;LEFT;years;postcode;city;department;grade;sex;degree\n"
          "hi;no;12;02108;Brookfield;Engineering;Mid;Male;Science\n")  # fmt: skip
    assert cli("apply", "enc.json", "table.csv", "-o", "new.jsonl").code == 0
    expected = again.drop_columns(["employee_id", "salary"]).to_pylist()[0] | {"note": "hi"}
    assert json.loads(Path("new.jsonl").read_text()) == expected


def test_apply_reads_as_encode_decided(cli, write):
    write("c;n;day;y\na;1,5;15/03/2024;01\n-;2;16/03/2024;02\n7.0;3;17/03/2024;01\n")
    options = ("--target", "y", "--na", "-", "--method", "label", "--save", "enc.json")
    assert cli("encode", "table.csv", *options, "--method", "day=passthrough").code == 0
    new = write("c;n;day;y\n7.0;1.234;01/02/2024;1.0\n-;2;01/02/2024;2\n")
    assert (
        cli("apply", "enc.json", new).out == "c,n,day,y\n0,1234,2024-02-01,1.0\n2,2,2024-02-01,2\n"
    )
    new = write("c,n,day\na,1.234,2024-02-01\n")
    assert cli("apply", "enc.json", new).out == "c,n,day\n1,1.234,2024-02-01\n"
    cli("apply", "enc.json", write("c,n,day\na,1,\n"), "-o", "out.parquet")
    assert lw.read_table("out.parquet").schema.types[1:] == [pa.float64(), pa.date32()]


def test_apply_reports_and_refuses(cli, write):
    cli("encode", write("city,n\nA,1\nB,2\n"), "--save", "enc.json")
    result = cli("apply", "enc.json", write("city,n\nC,1\nC,2\n"), "--report")
    assert (result.code, result.out) == (0, "city_A,city_B,n\n0,0,1\n0,0,2\n")
    assert all(text in result.err for text in ("psi", "all zeros", '"C" (2 rows)'))
    result = cli("apply", "enc.json", write("cty,n\nA,1\n"))
    assert (result.code, result.out) == (1, "")
    assert 'Did you mean "cty"' in result.err
    assert "Rename it" in cli("apply", "enc.json", write("city,n,city_A\nA,1,x\n")).err


def test_apply_takes_an_encoder_saved_in_python(cli, write):
    lw.OneHotEncoder(sparse=True).fit(pa.table({"c": ["a", "b"]})).save("enc.json")
    assert cli("apply", "enc.json", write("id,c\n01,b\n")).out == "c_a,c_b,id\n0,1,01\n"


def test_max_vif_prunes_the_output_and_the_saved_encoder(cli, encoded, staff):
    whole, pruned = encoded("--target", "salary"), encoded("--target", "salary", "--max-vif", "10")
    assert set(pruned.column_names) < set(whole.column_names)
    features = pruned.drop_columns(["employee_id", "salary"])
    assert np.diag(np.linalg.inv(np.corrcoef(features.columns))).max() <= 10
    cli("apply", "enc.json", staff, "-o", "again.parquet", "--training-rows")
    assert lw.read_table("again.parquet").column_names == pruned.column_names


def test_a_pandas_index_is_carried_and_no_feature(cli):
    pd = pytest.importorskip("pandas")
    pd.DataFrame({"c": list("abb")}, index=[5, 9, 2]).to_parquet("t.parquet")
    result = cli("encode", "t.parquet", "-o", "out.csv")
    assert '2 features, and "__index_level_0__" unchanged' in result.err


def test_standard_input_to_standard_output(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"c;n\nb;1,5\na;2\n")))
    assert cli("encode", "-", "--method", "label") == (0, "c,n\n1,1.5\n0,2\n", "")


def test_inspect(cli, staff):
    report = json.loads(cli("inspect", staff, "--target", "salary", "--json").out)
    columns = {column["column"]: column for column in report["columns"]}
    degrees = lw.read_table(staff)["degree"].to_pylist()
    assert (report["rows"], report["task"]) == (600, "regression")
    assert list(columns) == lw.read_table(staff).column_names
    schemes = [columns[name]["scheme"] for name in ("employee_id", "sex", "postcode", "salary")]
    assert schemes == ["left out", "onehot", "target", "carried"]
    assert columns["degree"]["missing"] == degrees.count(None)
    values = json.loads(cli("inspect", staff, "--levels", "Degree", "--json").out)
    assert {row["value"]: row["rows"] for row in values} == {d: degrees.count(d) for d in degrees}
    text = cli("inspect", staff)
    assert text.err == ""
    assert "600 rows and 11 columns" in text.out


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--target salry", 2, 'Did you mean "salary"'),
        ("--method onehto", 2, 'Did you mean "onehot"'),
        ("--method label --method dummy", 2, "both label and dummy"),
        ("--method degree=ordinal", 1, "--order degree=a,b,c, or use --method onehot"),
        ("--method target", 2, "--method target needs --target"),
        ("--target grade --method target", 1, "--method response"),
        ("--target degree", 1, "--missing-target ignore"),
        ("--target salary --cv 1", 2, "--cv 1 must be"),
        ("--target salary --smoothing lots", 2, "--smoothing lots must be"),
        ("--weights years", 2, "--weights has no effect without --target"),
        ("--reference first", 2, "needs --method dummy"),
        (
            "--method drop --method years=drop --method salary=drop --method employee_id=drop",
            1,
            "no columns",
        ),
        ("--keep sex", 2, "without --max-vif"),
        ("--dtype text", 2, "--dtype text must be"),
        ("-o out.doc", 2, "--output-format"),
        ("-o out.parquet.gz", 2, "Only CSV"),
        ("-o ./staff.csv", 2, "also an input"),
        ("--save staff.csv", 2, "also an input"),
        ("-o a.csv --save a.csv", 2, "both name"),
        ("-o nowhere/a.csv", 1, "nowhere/a.csv: No such file"),
        ("-o a.csv --save nowhere/a.json", 1, "nowhere/a.json: No such file"),
        ("-o a.csv --save .", 1, "is a folder"),
    ],
)
def test_refusals(cli, staff, folder, options, code, message):
    result = cli("encode", staff, *options.split())
    assert (result.code, result.out) == (code, "")
    assert message in result.err
    assert [path.name for path in folder.iterdir()] == [staff]


@pytest.mark.parametrize(
    ("library", "terminal"),
    [
        ('Use `case="fold"`, or `case="keep"`.', "Use --case fold, or --case keep."),
        ('with `order={"Land Slope": [...]}`, or', "with --order 'Land Slope=a,b,c', or"),
        ("Use `max_levels=`, `TargetEncoder` or", "Use --max-levels, --method target or"),
        ('`na_values=["n a"]` or `escape_formulas=True`.', "--na 'n a' or --escape-formulas."),
        ("`header_row=0` if `cv=1`, `ngram=2`.", "--header-row 0 if --cv 1, ngram=2."),
        ("See `unseen()|--report`.", "See --report."),
        ('Column "case=1 TargetEncoder `x`" has', 'Column "case=1 TargetEncoder `x`" has'),
        ("time=3 is empty", "time=3 is empty"),
    ],
)
def test_wording(library, terminal):
    options = option_names(levelwise.commands.values())
    error = pickle.loads(pickle.dumps(lw.DataError(library)))
    assert for_terminal(error, options) == terminal


def test_python_gets_no_marks():
    error = lw.DataError("Use `cv=5`, `TargetEncoder` or `unseen()|--report`.")
    assert str(error) == "Use cv=5, TargetEncoder or unseen()."


def test_progress_shows_on_a_terminal_only(cli, staff, monkeypatch):
    monkeypatch.setattr(ProgressBar, "patience", 0)
    assert "Encoding" not in cli("encode", staff, "-o", "out.csv").err
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = cli("encode", staff, "-o", "out.csv").err
    assert all(task in shown for task in ("Reading", "Counting", "Encoding"))


def test_ames(cli, shared):
    ames = shared / "data" / "ames.csv"
    options = ("--target", "SalePrice", "--order", "Land Slope=Gtl,Mod,Sev", "--save", "ames.json")
    assert cli("encode", ames, *options, "-o", "ames.parquet").code == 0
    assert cli("apply", "ames.json", ames, "-o", "again.csv", "--training-rows").code == 0
    for table in map(lw.read_table, ("ames.parquet", "again.csv")):
        assert sum(table["Alley_NA"].to_pylist()) == 2732
        assert table["PID"][0].as_py() == "0526301100"
        assert set(table["Land Slope"].to_pylist()) == {0, 1, 2}


def test_adult(cli, shared):
    adult = shared / "data" / "adult.csv"
    assert cli("encode", adult, "--target", "relationship", "-o", "adult.parquet").code == 0
    table = lw.read_table("adult.parquet")
    shares = [table[name] for name in table.column_names if name.startswith("occupation_")]
    assert len(shares) == 6
    np.testing.assert_allclose(np.sum(shares, axis=0), 1)


def test_drop_removes_any_column_but_the_target(encoded, cli, staff):
    options = ["--target", "salary", "--columns", "sex", "--groups", "city"]
    kept = encoded(*options).column_names
    left = encoded(*options, "--drop", "city,skills").column_names
    assert set(kept) - set(left) == {"city", "skills"}
    assert "target" in cli("encode", staff, *options, "--drop", "salary").err
    assert "--drop" in cli("encode", staff, "--drop", "sex", "--method", "sex=count").err
