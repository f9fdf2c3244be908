"""Seeded nonsense in files and options: the result is an answer or a message, never a traceback."""

import csv
import io
import os
import random

import pytest
from support import quietly

import levelwise as lw

pytestmark = pytest.mark.usefixtures("folder")


ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
TABLE = (
    'id,grade,city,pay,day,won\n1,low,"A, B",1200.5,2024-01-05,yes\n2,high,C,,2024-02-11,no\n'
    "3,low,C,980,2024-03-01,no\n4,mid,D,1500,2024-03-09,yes\n5,high,D,2100,2024-04-01,no\n"
)
SCRAPS = [
    *(
        b"",
        b",",
        b";",
        b"\t",
        b'"',
        b'""',
        b"\n",
        b"\r",
        b"\r\n",
        b"\0",
        b" ",
        b"\xff",
        b"\xef\xbb\xbf",
    ),
    *(
        b"\xff\xfe",
        b"NA",
        b"1e999",
        b"-",
        b"(",
        b"$",
        b"1.234",
        b"1,5",
        b"9" * 50,
        b"31/02/2024",
        b"T25:61",
    ),
    *(
        b"Total",
        b"sep=;\n",
        b"{",
        b"[",
        b"}",
        b"true",
        b"PAR1",
        b"PK\3\4",
        b"\x1f\x8b",
        "\u0663\u2212".encode(),
    ),
]
LINES = '{"a": 1, "b": "x", "c": [1, "y"]}\n{"a": 2.5, "b": null, "d": {"e": true}}\n'
COLUMNS = ["id", "grade", "CITY", "pay", "day", "won", "nope", "", "=", "a,b", '"']
VALUES = [
    "auto",
    "0",
    "1",
    "2",
    "-1",
    "0.5",
    "nan",
    "inf",
    "1e400",
    "9" * 30,
    "",
    "x",
    "error",
    "fold",
    "natural",
]
SCHEMES = [
    "onehot",
    "dummy",
    "polynomial",
    "ordinal",
    "target",
    "response",
    "woe",
    "multihot",
    "hashing",
    "drop",
]
BY_COLUMN = "--target --columns --weights --text"
# Those that name columns, those that set something for a column, and the rest.
OPTIONS = {
    "encode": f"""{BY_COLUMN} --groups --time --interaction --keep
        | --method --order --reference --hierarchy
        | --unknown --missing --min-count --max-levels --case --smoothing --cv --seed --dtype --task
        --max-vif --buckets --max-onehot --na --header-row --delimiter --decimal --encoding""",
    "explain": f"""{BY_COLUMN} --cluster --categorical --absorb --drop
        | --coding --order --reference
        | --errors --missing --min-count --max-levels --case""",
}


@pytest.mark.parametrize(("text", "name"), [(TABLE, "t.csv"), (LINES, "t.jsonl")])
def test_a_mangled_file_is_read_or_refused(text, name, tmp_path):
    rng, read = random.Random(0), 0
    for _ in range(ROUNDS):
        content = bytearray(text.encode())
        for _ in range(rng.choice([1, 1, 2, 6])):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.choice([0, 0, 1, 3, 40])] = rng.choice(SCRAPS)
        (tmp_path / name).write_bytes(content)
        try:
            with quietly():
                lw.read_table(tmp_path / name).validate(full=True)
            read += 1
        except lw.LevelwiseError:
            pass
    assert ROUNDS / 20 < read < ROUNDS


def test_any_text_that_is_written_properly_is_read_back(tmp_path):
    rng = random.Random(0)
    for _ in range(ROUNDS):
        noise = ["".join(rng.choices('a,;\t|"\n\u00e9 ', k=rng.randrange(5))) for _ in range(12)]
        rows = [[f"{start}{noise.pop()}x" for start in "pqr"] for _ in range(4)]
        written = io.StringIO()
        csv.writer(written, delimiter=rng.choice(",;\t")).writerows(
            [["one", "two", "three"], *rows]
        )
        (tmp_path / "t.csv").write_bytes(written.getvalue().encode())
        table = lw.read_table(tmp_path / "t.csv", quotes="enclose")
        assert [list(row.values()) for row in table.to_pylist()] == rows


@pytest.mark.parametrize("command", OPTIONS)
def test_any_options_give_a_result_or_a_message(command, cli, write):
    rng, path, codes = random.Random(0), write(TABLE), set()
    naming, setting, plain = (group.split() for group in OPTIONS[command].split("|"))
    for _ in range(ROUNDS):
        arguments = ["--target", rng.choice(["pay", "won", "id"])]
        for option in rng.sample(naming + 2 * setting + plain, rng.randrange(4)):
            column, other = rng.choices(COLUMNS[:6] * 4 + COLUMNS, k=2)
            if option in naming:
                arguments += [option, rng.choice([column, column, f"{column},{other}"])]
            elif option in setting:
                value = rng.choice([*SCHEMES, "natural", "low,mid,high", "low", other, ""])
                arguments += [option, rng.choice([f"{column}={value}", f"{column}={value}", value])]
            else:
                arguments += [option, rng.choice(VALUES)]
        done = cli(command, path, *arguments)
        assert done.out if done.code == 0 else done.err, arguments
        codes.add(done.code)
    assert codes == {0, 1, 2}


def test_a_short_row_after_a_stray_byte_order_mark_is_named(write):
    with pytest.raises(lw.DataError, match="line 2"):
        lw.read_table(write("a,b,c\n\ufeffx,1\ny,2,3\nz,4,5\n"))
