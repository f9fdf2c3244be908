"""One table, saved in the many ways that people save it."""

import bz2
import csv
import gzip
import io
import lzma
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import quietly

from levelwise import DataError, FileWarning, LimitError, ParameterError, read_table
from levelwise.io.options import MAX_ROW_BYTES

pytestmark = pytest.mark.usefixtures("folder")


CLEAN = 'city,note,price,n\nZürich,"a, b",1234.5,1\nNA,c,2.25,2\nGenève,d;e,-3,3\n'
EXPECTED = {
    "city": ["Zürich", "NA", "Genève"],
    "note": ["a, b", "c", "d;e"],
    "price": [1234.5, 2.25, -3],
    "n": [1, 2, 3],
}
SEMICOLONS = 'city;note;price;n\nZürich;a, b;1.234,5;1\nNA;c;2,25;2\nGenève;"d;e";-3;3\n'
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": "city\tnote\tprice\tn\nZürich\ta, b\t1,234.5\t1\nNA\tc\t2.25\t2\nGenève\td;e\t-3\t3\n",
    "bars": "city|note|price|n\nZürich|a, b|1 234.5|1\nNA|c|2.25|2\nGenève|d;e|(3)|3\n",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty lines": CLEAN.replace("1\n", "1\n\n  \n") + "\n\n",
    "padded cells": CLEAN.replace(",", ", ").replace(",  b", ", b").replace("\n", " \n"),
    "separator after each line": CLEAN.replace("\n", ",\n"),
    "separator after each row": CLEAN.replace("\n", ",\n").replace("n,\n", "n\n"),
    "separator after the header": CLEAN.replace("n\n", "n,\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "bzip2": bz2.compress(SEMICOLONS.encode("utf-16")),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_table(write, content):
    assert read_table(write(content)).to_pydict() == EXPECTED


@pytest.mark.parametrize(
    "title",
    [
        "Prices,,,\n",
        "Prices\n",
        "# Prices\n# by city\n",
        "A,,B,\n",
        "Prices, by city\n\n",
        "Prices,,,\n,,,\n",
        "Source,Sales,v2,\nBy,Ann,,\n,,,\n",
    ],
)
def test_a_title_is_skipped_with_a_word(write, title):
    with pytest.warns(FileWarning, match="above the header"):
        assert read_table(write(title + CLEAN)).to_pydict() == EXPECTED
    row = title.count("\n") + 1
    assert read_table("table.csv", header_row=row).to_pydict() == EXPECTED


def test_windows_1252_is_a_guess_and_other_encodings_can_be_named(write):
    with pytest.warns(FileWarning, match='"Zürich" looks wrong'):
        assert read_table(write(CLEAN.encode("cp1252"))).to_pydict() == EXPECTED
    write("n,city\n1,Щигры".encode("cp1251"))
    assert read_table("table.csv", encoding="cp1251")["city"].to_pylist() == ["Щигры"]
    with pytest.raises(DataError, match="line 2, is not utf-8"):
        read_table("table.csv", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_far_down(write, encoding):
    write(("a,b\n" + "x,1\n" * 32_766 + "xxxé,2\n").encode(encoding))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FileWarning)
        assert read_table("table.csv")["a"][-1].as_py() == "xxxé"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3, has 2 cells where the header has 3"),
        ("a;b;c\n1;2;3\n4;5\n6;7;8\n", "line 3, has 2 cells"),
        ("a;b;c\n1,5;2;3\n4,5;5\n6,5;7;8\n", "line 3, has 2 cells"),
        ("a,b,c\n1,x;y,3\n4,x;y\n6,x;y,8\n", "line 3, has 2 cells"),
        ('Title\n\na,b\n"x\ny",1\n\nz,2,3\n', "line 7, has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2, has 3 cells"),
        ("a,b\n" + "x,1\n" * 300_000 + "y\n", "line 300,002, has 1 cell "),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2, opens a quote"),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w\n5,v\n', "line 3, opens a quote"),
        ('a,b\n"1,x\n2,y\n', "line 2, opens a quote"),
        ("1.5,2.5,x\n3.5,4.5,y\n", "no header"),
        ("39,bus,no\n50,car,no\n38,bus,yes\n", "header_row=0"),
        ("a,n\nx,1\ny,2\nTotal,3\n", 'totals="drop"'),
        ("a,b\nkg,cm\n" + "".join(f"{i},{i}\n" for i in range(20)), "row of units"),
        ("a,b\n" + "".join(f"{i},x\n" for i in range(20)) + "a,b\n1,x\n", "second header"),
        ("skills\nsql;r\nr;c\nc;sql\n", "just one column"),
        ("", "is empty"),
        ("\n \n,,\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "table.csv"),
        (CLEAN.encode("ascii", "replace").decode().encode("utf-16-le"), "utf-16-le"),
        (gzip.compress(CLEAN.encode() * 99, mtime=0)[:-20], "damaged"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusal_names_the_cause(write, content, message):
    with pytest.raises(DataError, match=message), quietly():
        read_table(write(content))


def test_options_that_settle_a_refusal(write):
    write("39,bus\n50,bus\nTotal,89\n")
    table = read_table("table.csv", header_row=0, totals="drop")
    assert table.to_pydict() == {"column1": [39, 50], "column2": ["bus", "bus"]}
    assert read_table("table.csv", header_row=0, totals="keep").num_rows == 3
    assert read_table(write("a b\nx 1\n"), delimiter=" ").to_pydict() == {"a": ["x"], "b": [1]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",a\n0,x\n1,y\n", {"column1": [0, 1], "a": ["x", "y"]}),
        ("a,b,c,\nx,,,\ny,,,\n", {"a": ["x", "y"], "b": [None] * 2, "c": [None] * 2}),
        ("a,b\n", {"a": [], "b": []}),
        ("a,b", {"a": [], "b": []}),
        ("0,1\n1,0\n0,1\n", {"0": [1, 0], "1": [0, 1]}),
        ("land,2023,2024\nx,1,2\n", {"land": ["x"], "2023": [1], "2024": [2]}),
        ('"a\nb",c\n"x\n""y""",5" disk\n', {"a\nb": ['x\n"y"'], "c": ['5" disk']}),
        ("a\nx\n\ny\n\n\n", {"a": ["x", None, "y"]}),
        ('a\nx\n""\n', {"a": ["x", None]}),
        ('a\n"x, y"\nz\n', {"a": ["x, y", "z"]}),
        ("a,b\n1,a\n2,b\n", {"a": [1, 2], "b": ["a", "b"]}),
        ("a,b\nTotal,1\nx,2\nTotal,3\n", {"a": ["Total", "x", "Total"], "b": [1, 2, 3]}),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", {"id": [1, 2], "tags": ["a;b;c", "d;e;f"]}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("a, mm;b, kg\n1,5;2,5\n3;4,5\n", {"a, mm": [1.5, 3], "b, kg": [2.5, 4.5]}),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_odd_but_sound_files(write, content, expected):
    assert read_table(write(content)).to_pydict() == expected


def test_long_rows_up_to_the_limit(write):
    long = "x" * (3 << 20)
    table = read_table(write("a,b\n" + "y,1\n" * 400_000 + f"{long},2\nz,3\n"))
    assert table.num_rows == 400_002
    assert table["a"][-2:].to_pylist() == [long, "z"]
    for above in (1, 1_000):
        with pytest.raises(LimitError, match="MiB"):
            read_table(write("a,b\n" + "y,1\n" * above + "x" * 3 * MAX_ROW_BYTES + ",2\n"))


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "ab"},
        {"encoding": "klingon"},
        {"decimal": ";"},
        {"sheet": "x"},
        {"header_row": -1},
        {"text_columns": ["nope"]},
    ],
    ids=str,
)
def test_bad_option(write, options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        read_table(write(CLEAN), **options)


WORDS = st.text('ab é,;|\t"\n', max_size=6).map(lambda text: f"x{text}x")


@given(
    st.lists(st.tuples(WORDS, st.integers(-(2**63), 2**63 - 1), WORDS), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_reads_what_the_csv_module_writes(write, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("p", "q", "r"), *rows])
    table = read_table(write(text.getvalue()), quotes="enclose")
    assert [tuple(row.values()) for row in table.to_pylist()] == rows


@pytest.mark.parametrize("shift", range(4))
def test_a_line_break_in_quotes_is_kept_wherever_it_lies(shift, tmp_path):
    rows = b"k,z\n" * (2**18 - 2) + b"k," + b"z" * (1 + shift) + b"\n"
    (tmp_path / "t.csv").write_bytes(b"a,b\n" + rows + b'"p\r\nq",z\n' + b"k,z\n" * 10)
    assert read_table(tmp_path / "t.csv")["a"][-11].as_py() == "p\r\nq"
