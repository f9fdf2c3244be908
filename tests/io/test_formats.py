"""Every format, in and out."""

import csv
import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from levelwise import DataError, FileWarning, LimitError, ParameterError, read_table
from levelwise.io.rows import Rows
from levelwise.io.write.destination import Destination

pytestmark = pytest.mark.usefixtures("folder")


NAMES = ["t.csv", "t.tsv", "t.csv.gz", "t.jsonl", "t.jsonl.zst", "t.parquet", "t.arrow", "t.xlsx"]
AWKWARD = {
    "text": ['a "b", c\td', "two\nlines", None],
    "code": ["007", "NA", "1"],
    "big": [2**63 - 1, None, -1],
    "huge": [Decimal(10**25 + 1), Decimal(1), None],
    "float": [0.1, 1.25e-12, None],
    "flag": [True, None, False],
    "day": [dt.date(2024, 2, 29), dt.date(1815, 6, 18), None],
    "moment": [dt.datetime(2024, 1, 2, 3, 4, 5), dt.datetime(2024, 1, 2, 0, 0, 0, 123456), None],
    "instant": [dt.datetime(2024, 1, 2, 3, tzinfo=dt.UTC), None, None],
}


def save(table, name, **options):
    destination = Destination.of(name, **options)
    with destination.open() as stream:
        destination.write(Rows(table.schema, table.to_batches().__iter__), stream)
    return name


def workbook(**sheets):
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return "book.xlsx"


@pytest.mark.parametrize("name", NAMES)
def test_values_survive_a_round_trip(name):
    assert read_table(save(pa.table(AWKWARD), name)).to_pydict() == AWKWARD


@pytest.mark.parametrize("name", NAMES)
def test_content_tells_the_format(name):
    Path(save(pa.table(AWKWARD), name)).rename("data")
    assert read_table("data").to_pydict() == AWKWARD


@pytest.mark.parametrize("name", NAMES)
def test_types_that_text_lacks(name):
    grades = [pa.array(chunk).dictionary_encode() for chunk in (["a"], ["b"])]
    table = pa.table(
        {
            "grade": pa.chunked_array(grades),
            "nan": [float("nan"), float("inf")],
            "tags": [["x", "y"], None],
            "nested": [{"k": 1}, None],
            "span": [dt.timedelta(days=1), None],
        }
    )
    found = read_table(save(table, name)).to_pydict()
    assert found["grade"] == ["a", "b"]
    assert found["nan"][1] == float("inf")
    assert found["tags"] in ([["x", "y"], None], ["x;y", None])
    assert found["nested"] in ([{"k": 1}, None], ['{"k": 1}', None])


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.xlsx", "t.jsonl", "t.csv.gz"])
def test_truncated_file(name):
    path = Path(save(pa.table(AWKWARD), name))
    path.write_bytes(path.read_bytes()[:-25])
    with pytest.raises(DataError, match=name):
        read_table(name)


def test_other_programs_read_what_we_write():
    table = pa.table(AWKWARD).select(["text", "big", "float"])
    with open(save(table, "t.csv"), newline="") as file:
        assert list(csv.reader(file))[1] == [AWKWARD["text"][0], str(2**63 - 1), "0.1"]
    lines = Path(save(table, "t.jsonl")).read_text().splitlines()
    assert list(map(json.loads, lines)) == table.to_pylist()


FORMULAS = ["=1+1", "{=A1}", "@SUM(A1)", "-2+3|cmd", "http://a.example", "<r><t>x</t></r>", "-5"]


def test_text_in_a_workbook_is_never_a_formula():
    openpyxl = pytest.importorskip("openpyxl")
    sheet = openpyxl.load_workbook(save(pa.table({"=head": FORMULAS}), "t.xlsx")).active
    cells = [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]]
    assert cells == [(text, "s", None) for text in ["=head", *FORMULAS]]


def test_formulas_in_csv_are_kept_with_a_warning_or_escaped():
    table = pa.table({"a": FORMULAS})
    with pytest.warns(FileWarning, match=r'"=1\+1"'):
        assert Path(save(table, "t.csv")).read_text().split() == ["a", *FORMULAS]
    escaped = Path(save(table, "t.csv", escape_formulas=True)).read_text().split()
    assert [text for text in escaped if text[0] == "'"] == ["'=1+1", "'@SUM(A1)", "'-2+3|cmd"]


@pytest.mark.parametrize(
    "table",
    [pa.table({"a": ["x" * 40_000]}), pa.table({f"c{i}": [1] for i in range(16_385)})],
    ids=["cell", "columns"],
)
def test_what_a_sheet_cannot_hold_is_refused(folder, table):
    with pytest.raises(LimitError, match="Parquet or CSV"):
        save(table, "t.xlsx")
    assert not list(folder.iterdir())


def test_sheet_as_people_lay_it_out():
    rows = [[], [None, "Prices"], [], [None, "zip", "price"], [None, "02134", 1 / 3], []]
    rows += [[None, 10115, "n/a"]]
    with pytest.warns(FileWarning, match='starting "Prices" and 1 empty row'):
        table = read_table(workbook(Notes=[["Read me"], ["twice"]], Data=rows))
    assert table.to_pydict() == {"zip": ["02134", "10115"], "price": [1 / 3, None]}


def test_typed_decimal_commas_leave_real_numbers_alone():
    rows = [["typed", "thousands", "real"], ["2,5", "1.234", 1.234]]
    assert read_table(workbook(A=rows)).to_pylist() == [
        {"typed": 2.5, "thousands": 1234, "real": 1.234}
    ]


def test_choosing_a_sheet():
    name = workbook(First=[["a", "b"], [1, 2]], Second=[["c", "d"], [3, 4]])
    with pytest.raises(DataError, match='several sheets: "First", "Second"'):
        read_table(name)
    for sheet in ("second", "2", 2):
        assert read_table(name, sheet=sheet).column_names == ["c", "d"]
    with pytest.raises(ParameterError, match='Did you mean "Second"'):
        read_table(name, sheet="Secnod")


@pytest.mark.usefixtures("small_batches")
def test_json_keys_and_types_may_change_late(write):
    lines = '{"n": 1, "zip": "12345"}\n' * 1000 + '\n{}\n{"late": ["x"], "n": 2.5}\n'
    table = read_table(write(lines, "t.jsonl"))
    assert table.num_rows == 1002
    assert table.to_pylist()[-3:] == [
        {"n": 1, "zip": "12345", "late": None},
        {"n": None, "zip": None, "late": None},
        {"n": 2.5, "zip": None, "late": ["x"]},
    ]


def test_json_array_and_a_bad_line(write):
    assert read_table(write('[\n {"a": 1},\n {"a": 2}\n]', "t.json")).to_pydict() == {"a": [1, 2]}
    with pytest.raises(DataError, match="line 2, is not a JSON object"):
        read_table(write('{"a": 1}\n{"a": \n{"a": 3}\n', "t.jsonl"))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_folder_with_partitions(write, suffix):
    parts = {"year=2023/part-2": [1], "year=2023/part-10": [2.5], "year=2024/part-0": [3]}
    for name, values in parts.items():
        save(pa.table({"x": values, "c": ["a"]}), write("", f"data/{name}.{suffix}"))
    write("", "data/_SUCCESS")
    write("junk", f"data/.hidden.{suffix}")
    expected = {"x": [1, 2.5, 3], "c": ["a"] * 3, "year": [2023, 2023, 2024]}
    assert read_table("data").to_pydict() == expected
    assert read_table(f"data/*/part-*.{suffix}").to_pydict() == expected
    save(pa.table({"x": [1], "d": ["a"]}), f"data/year=2024/odd.{suffix}")
    with pytest.raises(DataError, match='"c", "d"'):
        read_table("data")


def test_options_apply_to_parquet_too():
    pq.write_table(pa.table({"c": ["a", "?"], "n": [1, -9], "zip": [10115, 2]}), "t.parquet")
    table = read_table("t.parquet", na_values=["?", "-9"], text_columns=["zip"])
    assert table.to_pydict() == {"c": ["a", None], "n": [1, None], "zip": ["10115", "2"]}


def test_arrow_file_from_polars():
    pl = pytest.importorskip("polars")
    grades = pl.Series(["lo", "?"], dtype=pl.Enum(["lo", "?"]))
    pl.DataFrame({"text": ["a", "?"], "grade": grades}).write_ipc("t.arrow")
    table = read_table("t.arrow", na_values=["?"])
    assert table.to_pydict() == {"text": ["a", None], "grade": ["lo", None]}
    assert table["grade"].type.ordered == grades.to_arrow().type.ordered


def test_a_name_with_brackets_is_no_pattern(write):
    assert read_table(write("a,b\nx,1\n", "t[1].csv")).num_rows == 1
    with pytest.raises(FileNotFoundError):
        read_table("none*.csv")


def test_a_split_json_object_is_refused_even_beside_a_doubled_one(write):
    with pytest.raises(DataError, match="line 1, is not a JSON object"):
        read_table(write('{"a":[1\n2]}\n{"a":2},{"a":3}\n', "t.jsonl"))
