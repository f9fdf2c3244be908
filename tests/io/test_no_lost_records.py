"""No record is lost or merged in silence. Whatever is skipped is counted and named."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from levelwise import DataError, FileWarning, read_table

pytestmark = pytest.mark.usefixtures("folder")


SALES = "region,sales\nNorth,10\nSouth,20\nEast,30\n"
ROWS = {"region": ["North", "South", "East"], "sales": [10, 20, 30]}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (SALES + "\nSource: survey, table 4, revised\n", '1 row below the table, starting "Source'),
        (SALES + "Note: provisional\n", "1 row below the table"),
        (SALES + ",\nFigures are rounded,\nMade in May,\n", "2 rows below the table"),
        ("# exported 2024-01-01, by me\n" + SALES, '1 row above the header, starting "# exp'),
        (SALES.replace("10\n", "10\n,\n , \n"), "2 empty rows"),
        ("Sales\n\n" + SALES + "\nSource: us\n", "above the header.* and 1 row below"),
    ],
)
def test_what_is_skipped_is_named(write, content, said):
    with pytest.warns(FileWarning, match=said):
        assert read_table(write(content)).to_pydict() == ROWS


@pytest.mark.usefixtures("small_batches")
def test_the_end_of_a_long_file(write):
    rows = "".join(f"r{i},{i}\n" for i in range(9000))
    with pytest.warns(FileWarning, match="below the table"):
        table = read_table(write(f"a,n\n{rows}Total,1\n\nSource: us\n"), totals="drop")
    assert table["n"].to_pylist() == list(range(9000))


def test_empty_rows_are_counted_in_the_closing_message(cli, write):
    done = cli("encode", write(SALES.replace("10\n", "10\n,\n")), "-o", "out.csv")
    assert done.err.endswith("Dropped 1 empty row.\n")
    assert "Wrote 3 rows" in done.err


@pytest.mark.parametrize("between", [0, 3, 40_000])
@pytest.mark.usefixtures("small_batches")
def test_a_stray_quote_merges_no_rows(write, between):
    titles = ["Low", '"Heroes', *["Lodger"] * between, '12"', "Tonight"]
    path = write("title\tn\n" + "".join(f"{t}\t{n}\n" for n, t in enumerate(titles)), "t.tsv")
    with pytest.raises(DataError, match=r'line 3, opens a quote.*quotes="text"'):
        read_table(path)
    assert read_table(path, quotes="text")["title"].to_pylist() == titles


def test_quotes_that_cannot_enclose_are_text_between_tabs(write):
    table = read_table(write('title\tn\n"Heroes" live\t1\n12"\t2\n', "t.tsv"))
    assert table["title"].to_pylist() == ['"Heroes" live', '12"']


@pytest.mark.usefixtures("small_batches")
def test_cells_with_line_breaks_across_blocks(write):
    notes = [f'say "{i}"\nand more' for i in range(5000)]
    rows = "".join(f'{i},"{note.replace(chr(34), 2 * chr(34))}"\n' for i, note in enumerate(notes))
    assert read_table(write("n,note\n" + rows))["note"].to_pylist() == notes


def test_a_repeated_name_gets_a_suffix(write):
    with pytest.warns(FileWarning, match='"a" is "a_2_"'):
        table = read_table(write("a,a,a_2\n1,2,3\n"))
    assert table.to_pylist() == [{"a": 1, "a_2_": 2, "a_2": 3}]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("region   sales\nNorth       10\nSouth       20\nEast        30\n", ROWS),
        (
            '"region" "sales"\n"1" "North" 10\n"2" "South" 20\n"3" "East" 30\n',
            {"column1": [1, 2, 3], **ROWS},
        ),
        ("name\nAnn Lee\nBo Wu\n", {"name": ["Ann Lee", "Bo Wu"]}),
    ],
)
def test_spaces_between_columns(write, content, expected):
    assert read_table(write(content, "t.txt")).to_pydict() == expected


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("region sales\nNorth 10\nSouth 20\n", "t.txt", 'delimiter="space"'),
        (json.dumps({"a": {"0": "x", "1": "y"}, "b": {"0": 1, "1": 2}}), "t.json", "orient="),
        (json.dumps({"columns": ["a"], "data": [["x"], ["y"]]}), "t.json", "orient="),
        (b"a,b\nx\x8f,1\n", "t.csv", "line 2.*latin-1"),
    ],
)
def test_refusal_has_the_way_in(write, content, name, message):
    with pytest.raises(DataError, match=message):
        read_table(write(content, name))


def test_advice_on_an_encoding_can_work(write):
    with pytest.raises(DataError, match='encoding="cp850"'):
        read_table(write(b"a,b\nx\x8f,1\n"), encoding="cp1252")
    assert read_table("table.csv", encoding="cp850")["a"].to_pylist() == ["xÅ"]


def parquet(path, values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"n": values}), path)


@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
@pytest.mark.parametrize("path", ["t", "t/**/*.parquet", "t/data"])
def test_a_table_format_is_refused(write, mark, kind, path):
    parquet("t/data/part-0.parquet", [1])
    write("{}", f"t/{mark}")
    with pytest.raises(DataError, match=f"{kind} table.*In Python, pass"):
        read_table(path)


def test_unfinished_parts_are_no_rows():
    parquet("t/part-0.parquet", [1])
    parquet("t/_temporary/0/part-0.parquet", [1])
    assert read_table("t")["n"].to_pylist() == [1]
    with pytest.warns(FileWarning, match="Skipped 1 file.*_temporary"):
        assert read_table("t/**/*.parquet")["n"].to_pylist() == [1]


def test_parts_without_a_suffix_are_read_and_other_files_named(write):
    parquet("t/k=a/000000_0", [1])
    parquet("t/k=b/part-0.parquet", [2])
    write("About the data", "t/README.md")
    with pytest.warns(FileWarning, match="README"):
        assert read_table("t").to_pydict() == {"n": [1, 2], "k": ["a", "b"]}


@pytest.mark.parametrize(
    ("folders", "expected"), [(["1.1", "1.10"], ["1.1", "1.10"]), (["1.0", "2.5"], [1.0, 2.5])]
)
def test_partitions_stay_apart(write, folders, expected):
    for folder in folders:
        parquet(f"p/k={folder}/part.parquet", [1])
        write("n,m\n1,2\n", f"c/k={folder}/part.csv")
    assert read_table("p")["k"].to_pylist() == read_table("c")["k"].to_pylist() == expected


@pytest.mark.skipif(not os.path.exists("/dev/stdout"), reason="needs /dev/stdout")
def test_standard_output_is_appended_to(write):
    log = Path(write("earlier\n", "log.txt"))
    with log.open("ab") as stream:
        command = ["-m", "levelwise", "encode", write("c\na\nb\n"), "-o", "/dev/stdout"]
        subprocess.run([sys.executable, *command], stdout=stream, check=True)
    assert log.read_text() == "earlier\nc_a,c_b\n1,0\n0,1\n"


@pytest.mark.parametrize(
    "content",
    [
        'name,city\nAnn,Paris\nBob,"\nCy,"\nDi,Rome\n',
        'id,title\n1,"Heroes\n2,Mix 12"\n3,Low\n',
        'a,b,c\n1,"two\nlines",z\n2,"Heroes,z\n3,y,z\n4,12",z\n',
        'a\tb\n"Heroes\t1\n\nLow\t2\n12"\t3\n',
    ],
)
def test_ditto_and_inch_marks_swallow_no_rows(write, content):
    with pytest.raises(DataError, match="look like rows"):
        read_table(write(content))


@pytest.mark.parametrize(
    "cell", ["12 Main St, Apt 4\nBoston, MA", "a,b\nc,d", "int a = 1;\n" * 70 + "}"]
)
def test_a_properly_quoted_cell_is_one_cell(write, cell):
    rows = "".join(f'{i},"{cell}",3\n' for i in range(10))
    assert read_table(write("id,text,n\n" + rows))["text"].to_pylist() == [cell] * 10


@pytest.mark.parametrize("inches", ['5" disk', 'disk of 5"'])
@pytest.mark.usefixtures("small_batches")
def test_an_inch_mark_does_not_move_the_ends_of_blocks(write, inches):
    rows = "".join(f'{i},"line one\nline two",x\n' for i in range(3000))
    table = read_table(write(f"a,b,c\n1,{inches},x\n{rows}"))
    assert table["b"].to_pylist() == [inches] + ["line one\nline two"] * 3000


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        ("# name,city,n\nAnn,Paris,1\nBo,Rome,2\n", ["# name", "city", "n"], 2),
        ("#,name\n#1,Ann\n#2,Bob\n3,Cy\n", ["#", "name"], 3),
        ("title,rank\nLow,1\nHelp,2\n\n#9 Dream,3\n", ["title", "rank"], 3),
        ("name,team\r\r\nAnn Lee,x\r\r\nBo Wu,y\r\r\nCy Young,\r\r\n", ["name", "team"], 3),
        ("film,n\nUp,1\nBig,2\nTotal Recall,7\n", ["film", "n"], 3),
        ("id,colour\nx,red\nSum,blue\n", ["id", "colour"], 2),
        ("land,code,1990,1991,1992\nx,y,1,2,3\n", ["land", "code", "1990", "1991", "1992"], 1),
    ],
)
def test_records_that_look_like_notes_or_totals_stay(write, content, names, n_rows):
    table = read_table(write(content))
    assert (table.column_names, table.num_rows) == (names, n_rows)


def test_a_title_as_wide_as_the_table(write):
    with pytest.warns(FileWarning, match='starting "Sales report"'):
        assert read_table(write("Sales report, March 2024\n\n" + SALES)).to_pydict() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# of kids,city\nnone,Paris\none,Rome\n", "header_row=1, or header_row=2"),
        ("city,won\nParis,yes\nRome,no\ncity,won\nOslo,no\n", "row 3 repeats the column names"),
        (SALES + "TOTAL,\n", 'totals="drop"'),
        (SALES + "Total sales,60\n", 'totals="drop"'),
        ("price\n1,5\n2,5\n3,25\n", "line 2, has 2 cells"),
    ],
)
def test_what_could_be_data_is_asked_about(write, content, message):
    with pytest.raises(DataError, match=message):
        read_table(write(content))


def test_an_empty_line_is_no_table(write):
    with pytest.raises(DataError, match="is empty"):
        read_table(write("\n"), header_row=0)
