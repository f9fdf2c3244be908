"""A random table, written in any supported way, reads back equal or is refused with the cause."""

import csv
import datetime as dt
import io
import json
import os
import random
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import quietly

import levelwise as lw

openpyxl = pytest.importorskip("openpyxl")

pytestmark = pytest.mark.usefixtures("folder")


ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
WORDS = ["Pave", "Zürich", "a, b", "x;y", 'say "hi"', "two\nlines", "5 ft", "# one", "p|q", "€ x"]
KINDS = {
    "whole": lambda rng: rng.randrange(-50, 10 ** rng.randrange(1, 13)),
    "fraction": lambda rng: rng.randrange(-9_999, 9_999_999) / rng.choice([10, 100, 1000]),
    "word": lambda rng: rng.choice(WORDS),
    "zip": lambda rng: f"0{rng.randrange(1000, 9999)}",
    "day": lambda rng: dt.date(2020, 1, 1) + dt.timedelta(rng.randrange(2000)),
    "flag": lambda rng: rng.random() < 0.5,
}


def random_table(rng):
    """No row is empty, as the first column is always filled."""
    kinds, n_rows = rng.choices(list(KINDS), k=rng.randrange(2, 6)), rng.choice([1, 2, 5, 40, 900])
    gaps = rng.choice([0, 0, 0.3])
    return {
        f"{kind} {'abcde'[at]}": [
            None if at and rng.random() < gaps else KINDS[kind](rng) for _ in range(n_rows)
        ]
        for at, kind in enumerate(kinds)
    }


def rows_of(table):
    return list(zip(*table.values(), strict=True))


def delimited(table, rng):
    delimiter = rng.choice(",;\t|")
    decimal = "," if delimiter == ";" and rng.random() < 0.7 else "."
    order, pattern = rng.choice([(None, "%Y-%m-%d"), ("dmy", "%d/%m/%Y"), ("mdy", "%m/%d/%Y")])

    def spelt(cell):
        if isinstance(cell, dt.date):
            return cell.strftime(pattern)
        return str(cell).replace(".", decimal) if isinstance(cell, float) else cell

    text = io.StringIO()
    title = rng.choice(["", "", "Report for May\n\n", "# exported today, by me\n"])
    text.write(title)
    quoting, end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=end)
    writer.writerows([list(table), *(map(spelt, row) for row in rows_of(table))])
    text.write(rng.choice(["", "", "\n", "\nSource: survey, table 4\n"]))
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    with pa.output_stream("t", compression=rng.choice([None, None, "gzip", "zstd"])) as stream:
        stream.write(content)
    layout = {"quotes": "enclose", "delimiter": delimiter, "header_row": title.count("\n") + 1}
    return {"decimal": decimal, "date_order": order, **layout}


def json_lines(table, rng):
    rows = [dict(zip(table, row, strict=True)) for row in rows_of(table)]
    pieces = [rows] if rng.random() < 0.2 else rows
    lines = (json.dumps(own, default=str, ensure_ascii=rng.random() < 0.5) for own in pieces)
    Path("t").write_text("\n".join(lines), encoding="utf-8")


def workbook(table, rng):
    book = openpyxl.Workbook()
    for row in [*rng.choice([[], [["Report for May"], []]]), list(table), *rows_of(table)]:
        book.active.append(row)
    book.save("t")


def parquet(table, rng):
    pq.write_table(pa.table(table), "t", rng.choice([7, 1000]), use_dictionary=rng.random() < 0.5)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("save", [delimited, json_lines, workbook, parquet])
def test_a_table_reads_back_equal_or_asks_for_what_settles_it(save):
    n_rounds, n_asked = ROUNDS * 2 if save is delimited else ROUNDS // 5, 0
    for seed in range(n_rounds):
        rng = random.Random(seed)
        table = random_table(rng)
        truth, options = save(table, rng) or {}, {}
        while True:
            try:
                with quietly():
                    found = lw.read_table("t", **options).to_pydict()
                break
            except lw.DataError as error:
                asked = set(re.findall(r"(\w+)=", str(error))) & truth.keys() - options.keys()
                if not asked:
                    raise AssertionError(f"seed {seed}") from error
                options |= {name: truth[name] for name in asked}
        assert found == table, seed
        n_asked += bool(options)
    assert n_asked < n_rounds / 8
