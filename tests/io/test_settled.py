"""What training settled outranks every guess, and a carried column comes out as it was written."""

import csv
import datetime as dt
import io

import pyarrow as pa
import pytest

import levelwise as lw

pytestmark = pytest.mark.usefixtures("folder")


def columns(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.mark.parametrize(
    ("trained", "new", "beside", "expected"),
    [
        ("1.25", "1.250", "1,2", 1.25),
        ("1,25", "1,250", "1.2", 1.25),
        ("1.250,5", "1.250", "1.2", 1250),
        ("15/03/2024", "01/02/2024", "03/15/2024", dt.date(2024, 2, 1)),
        ("03/15/2024", "01/02/2024", "15/03/2024", dt.date(2024, 1, 2)),
    ],
)
def test_training_outranks_an_unused_column(cli, write, trained, new, beside, expected):
    old = write(f"c\tkg\na\t{trained}\n", "old.tsv")
    new = write(f"c\tkg\tother\na\t{new}\t{beside}\n", "new.tsv")
    cli("encode", old, "--method", "kg=passthrough", "--save", "encoder.json")
    found = columns(cli("apply", "encoder.json", new).out)
    assert (found["kg"], found["other"]) == ([str(expected)], [beside])
    passing = lw.TableEncoder(methods={"kg": "passthrough"}).fit(old)
    for encoder in (lw.load("encoder.json"), passing):
        assert encoder.transform(new).read_all()["kg"].to_pylist() == [expected]


def test_each_file_has_its_own_notation(write):
    write("c;kg\na;1,5\n", "t/1.csv")
    write("c,kg\nb,1.250\n", "t/2.csv")
    assert lw.read_table("t")["kg"].to_pylist() == [1.5, 1.25]


def test_one_file_does_not_settle_the_dates_of_another(write):
    write("c,day\na,15/03/2024\n", "t/1.csv")
    write("c,day\nb,01/02/2024\n", "t/2.csv")
    with pytest.raises(lw.DataError, match=r"2\.csv.*date_order"):
        lw.read_table("t")


def test_a_path_gives_the_levels_of_training(cli, write):
    old = write("zip,kids\n02134,1\n10001,3+\n10001,NA\n", "old.csv")
    new = write("zip,kids\n2134,NA\n10001,1\n", "new.csv")
    expected = {"zip": [0, 1], "kids": [2, 0]}
    for table in (old, lw.read_table(old)):
        assert lw.LabelEncoder().fit(table).transform(new).read_all().to_pydict() == expected
    cli("encode", old, "--method", "label", "--save", "encoder.json")
    assert cli("apply", "encoder.json", new).out == "zip,kids\n0,2\n1,0\n"


CARRIED = {
    "section": ["1.10", "1.1"],
    "at": ["2024-03-15T23:30:00-05:00", "2024-03-16T01:00:00+01:00"],
    "day": ["01/02/2024", "03/04/2024"],
    "sum": ["$1,200", "NA"],
    "flag": ["TRUE", "False"],
    "n": ["1", "2"],
}


def test_columns_that_apply_does_not_read(cli, write):
    cli("encode", write("c\na\nb\n"), "--save", "encoder.json")
    rows = zip(["a", "b"], *CARRIED.values(), strict=True)
    new = write("\n".join("\t".join(row) for row in [["c", *CARRIED], *rows]), "new.tsv")
    assert columns(cli("apply", "encoder.json", new).out).items() >= CARRIED.items()
    cli("apply", "encoder.json", new, "-o", "out.parquet")
    assert lw.read_table("out.parquet").schema.types[2:] == [pa.string()] * 5 + [pa.int64()]
    assert lw.load("encoder.json").transform(new).read_all().num_rows == 2


@pytest.mark.usefixtures("small_batches")
def test_time_and_groups_are_used_as_values_and_carried_as_written(cli, write):
    days = [f"{13 + i % 15}/{1 + i // 15}/2024" for i in range(90)]
    iso = [dt.datetime.strptime(day, "%d/%m/%Y").date().isoformat() for day in days]
    for role in ("--time", "--groups"):
        results = []
        for spelt in (days, iso):
            rows = "".join(f"{'abc'[i % 3]};{day};{i % 7},5\n" for i, day in enumerate(spelt))
            options = ("--target", "y", role, "day", "--method", "target")
            results.append(columns(cli("encode", write("c;day;y\n" + rows), *options).out))
            assert results[-1].pop("day") == spelt
        assert results[0]["y"][:2] == ["0.5", "1.5"]
        assert list(results[0]) == list(results[1])
        assert results[0] == results[1]


@pytest.mark.parametrize(
    "command",
    [
        ["encode", "--drop", "day"],
        ["inspect", "--drop", "day"],
        ["explain", "--target", "y", "--columns", "c"],
        ["check", "--drop", "day"],
    ],
    ids=lambda command: command[0],
)
def test_an_unused_column_is_no_reason_to_refuse(cli, write, command):
    path = write("c,day,y\n" + "".join(f"{'ab'[i % 2]},01/02/2024,{i % 7}\n" for i in range(30)))
    assert "--date-order" in cli(command[0], path, *command[1:-2]).err
    assert cli(command[0], path, *command[1:]).code == 0


def test_codes_are_numbers_if_the_user_says_so(write):
    path = write("a,b\n12E3,612 345 678\n2-,699 111 222\n")
    assert lw.read_table(path).schema.types == [pa.string()] * 2
    table = lw.read_table(path, number_columns=["a", "B"])
    assert table.to_pydict() == {"a": [12000, -2], "b": [612345678, 699111222]}
    with pytest.raises(lw.DataError, match=r'must hold numbers, but row 2 .* "x"'):
        lw.read_table(write("a,b\n1,2\nx,3\n"), number_columns=["a"])


@pytest.mark.parametrize(
    ("old", "new", "option"),
    [
        ("c;kg\na;1,5\n", 'c,kg\na,"1,250"\n', "decimal"),
        ("c,kg\na,1.25\n", 'c,kg\na,1.250\na,"1.250,5"\n', "decimal"),
        ("c,kg\na,15/03/2024\n", "c,kg\na,01/02/2024\na,03/15/2024\n", "date_order"),
    ],
)
def test_a_file_that_contradicts_training_is_asked_about(write, old, new, option):
    encoder = lw.TableEncoder().fit(write(old, "old.csv"))
    with pytest.raises(lw.DataError, match=f"row 1 could .*{option}="):
        encoder.transform(write(new, "new.csv"))


def test_files_in_different_currencies_are_text(write):
    write("c,cost\na,$1\n", "t/1.csv")
    write("c,cost\nb,€5\n", "t/2.csv")
    assert lw.read_table("t")["cost"].to_pylist() == ["$1", "€5"]
