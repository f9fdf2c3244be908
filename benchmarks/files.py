"""Files: each command and format beside a peer, and time and memory as rows grow.

python benchmarks/files.py [--rows 1000000] [--grow 5000000 50000000] [--folder DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from harness import LEVELS, make_table, print_header, print_row, race

import levelwise as lw
from levelwise.frames.frame import Frame
from levelwise.stats.folds import FoldPlan

SMOOTHING = 20
CHUNK = 1_000_000

# The peers are handed our folds, so that the results can be compared.
POLARS = """
import sys, polars as pl
source, output, method, folds = sys.argv[1:]
table = pl.read_csv(source)
names = table.columns[:-1]
if method == "label":
    codes = [pl.col(n).cast(pl.Enum(table[n].unique().sort())).to_physical() for n in names]
    table.with_columns(codes).write_parquet(output)
    sys.exit()
y, n, fold = pl.col("y"), pl.len(), "fold"
table = table.with_columns(pl.read_ipc(folds)[fold], pl.col(names).cast(pl.Categorical))
table = table.with_columns(prior=(y.sum() - y.sum().over(fold)) / (n - n.over(fold)))
def encode(name):
    rows = n.over(name) - n.over(name, fold)
    total = y.sum().over(name) - y.sum().over(name, fold)
    return (y.mean() + (total - rows * pl.col("prior")) / (rows + SMOOTHING)).alias(name)
table.select(*map(encode, names), y).write_parquet(output)
"""
SKLEARN = """
import sys, numpy as np, pandas as pd
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import OrdinalEncoder, TargetEncoder
source, output, method, folds = sys.argv[1:]
table = pd.read_csv(source)
names = table.columns[:-1]
if method == "label":
    encoder = OrdinalEncoder(dtype=np.int32)
else:
    encoder = TargetEncoder(smooth=SMOOTHING, cv=PredefinedSplit(pd.read_feather(folds)["fold"]))
table[names] = encoder.fit_transform(table[names], table["y"])
table.to_parquet(output)
"""
PEERS = {"polars": POLARS, "pandas with scikit-learn": SKLEARN}
SCRIPTS = {
    "inspect": (
        "polars",
        """
import sys, polars as pl
table = pl.read_csv(sys.argv[1])
print(table.null_count(), [table[n].value_counts(sort=True) for n in table.columns[:-1]])
""",
    ),
    "apply": (
        "polars",
        """
import sys, polars as pl
levels = pl.read_ipc(sys.argv[2])
codes = [pl.col(n).cast(pl.Enum(levels[n][0])).to_physical() for n in levels.columns]
pl.read_csv(sys.argv[1]).with_columns(codes).write_parquet(sys.argv[3])
""",
    ),
    "check": (
        "polars with NumPy",
        """
import sys, numpy as np, polars as pl
dummies = pl.read_csv(sys.argv[1], columns=list(range(5))).to_dummies(drop_first=True)
print(np.linalg.inv(np.corrcoef(dummies.to_numpy(), rowvar=False)).diagonal())
""",
    ),
    "explain": (
        "pandas with pyfixest",
        """
import sys, pandas as pd, pyfixest
table = pd.read_csv(sys.argv[1], engine="pyarrow")
print(pyfixest.feols("y ~ c0 | c1 + c2 + c3 + c4", table, vcov="iid", lean=True).tidy())
""",
    ),
}

# A child's peak starts from its parent's, so a small process stands between the two.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak if sys.platform == "darwin" else peak * 1024)
"""


def write_csv(path, n_rows, levels=LEVELS, with_time=False, n_classes=None):
    """A million rows at a time, so that the file can be larger than memory."""
    with path.open("wb") as file:
        for start in range(0, n_rows, CHUNK):
            table, target = make_table(min(CHUNK, n_rows - start), levels, seed=start)
            if levels[-1] == len(table):  # Drawn at random, many of so many would not occur.
                every = np.random.default_rng(start).permutation(len(table)).astype(str)
                last = table.num_columns - 1
                table = table.set_column(last, f"c{last}", pa.array(np.char.add("level_", every)))
            if with_time:
                table = table.append_column("at", pa.array((start + np.arange(len(table))) // 100))
            if n_classes:
                target = np.digitize(target, np.linspace(-1, 1, n_classes - 1))
            plain = pa.csv.WriteOptions(include_header=not start, quoting_style="none")
            pa.csv.write_csv(table.append_column("y", pa.array(target)), file, plain)


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def encode_command(source, output, *options):
    return ["-m", "levelwise", "encode", source, "--target", "y", "-o", output, *options]


def against_peers(folder, n_rows, peers):
    source, folds = folder / "table.csv", folder / "folds.arrow"
    write_csv(source, n_rows)
    table = pa.table({"fold": FoldPlan(5).assign(Frame({}, n_rows, "pyarrow"))})
    with pa.ipc.new_file(folds, table.schema) as writer:
        writer.write(table)
    for method, title in (("label", "label codes"), ("target", "cross-fitted target")):
        outputs = {name: folder / f"{name}.parquet" for name in ("levelwise", *peers)}
        options = ("--method", method, "--smoothing", SMOOTHING)
        jobs = {
            "levelwise": partial(python, *encode_command(source, outputs["levelwise"], *options))
        }
        for name in peers:
            code = PEERS[name].replace("SMOOTHING", str(SMOOTHING))
            jobs[name] = partial(python, "-c", code, source, outputs[name], method, folds)
        times, _ = race(jobs, budget=8, most=7)
        ours = pq.read_table(outputs["levelwise"])
        for name in peers:
            # scikit-learn shrinks toward each fold's own mean, which is off by sampling noise.
            slack = 1e-9 if name == "polars" or method == "label" else 5 / n_rows**0.5
            theirs = pq.read_table(outputs[name])
            for column in ours.column_names:
                np.testing.assert_allclose(ours[column], theirs[column], atol=slack)
        print_row(f"`encode` to Parquet, {n_rows:,} rows, {title}", times)


def other_commands(folder, wanted):
    """On the file that `against_peers` wrote. A regression takes its narrow columns."""
    source, saved, output = folder / "table.csv", folder / "enc.json", folder / "out.parquet"
    python(*encode_command(source, output, "--method", "label", "--save", saved))
    table = pl.read_csv(source)
    table.select(pl.exclude("y").unique().sort().implode()).write_ipc(folder / "levels.arrow")
    narrow = ("--columns", "c0,c1,c2,c3,c4")
    commands = {
        "inspect": [source],
        "apply": [saved, source, "-o", output],
        "check": [source, *narrow],
        "explain": [source, "--target", "y", *narrow],
        "export": [saved, "--sql", "duckdb", "--table", "t"],
    }
    for command in wanted:
        jobs = {"levelwise": partial(python, "-m", "levelwise", command, *commands[command])}
        if command in SCRIPTS:
            peer, script = SCRIPTS[command]
            jobs[peer] = partial(
                python, "-c", script, source, folder / "levels.arrow", folder / "peer.parquet"
            )
        print_row(f"`{command}`, {len(table):,} rows", race(jobs, budget=5, most=5)[0])
    assert pl.read_parquet(output).equals(pl.read_parquet(folder / "peer.parquet"))


def formats(folder, n_rows):
    """The peers are told the delimiter, the decimal mark and what is missing."""
    write_csv(folder / "table.csv", n_rows)
    table = pl.read_csv(folder / "table.csv")
    gaps = table.with_columns(y=pl.when(pl.col("y") < 2).then("y"))
    european = {"separator": ";", "decimal_comma": True}
    arrow_european = {
        "parse_options": pa.csv.ParseOptions(delimiter=";"),
        "convert_options": pa.csv.ConvertOptions(decimal_point=","),
    }
    files = {
        "CSV": (table.write_csv, pa.csv.read_csv, pl.read_csv),
        "CSV with NA": (
            partial(gaps.write_csv, null_value="NA"),
            pa.csv.read_csv,
            partial(pl.read_csv, null_values="NA"),
        ),
        "CSV with decimal commas": (
            partial(table.write_csv, **european),
            partial(pa.csv.read_csv, **arrow_european),
            partial(pl.read_csv, **european),
        ),
        "JSON Lines": (table.write_ndjson, pa.json.read_json, pl.read_ndjson),
        "Parquet": (table.write_parquet, pq.read_table, pl.read_parquet),
    }
    for title, (write, by_arrow, by_polars) in files.items():
        write(path := folder / "format")
        readers = {"levelwise": lw.read_table, "pyarrow": by_arrow, "polars": by_polars}
        readers |= {"pandas": pd.read_csv} if title == "CSV" else {}
        times, results = race({name: partial(read, path) for name, read in readers.items()})
        assert pl.from_arrow(results["levelwise"]).equals(results["polars"])
        print_row(f"`read_table`, {title}, {os.path.getsize(path) >> 20} MiB", times)


def as_rows_grow(folder, sizes):
    print("\n| job | rows | CSV, MiB | seconds | peak, MiB |\n|---|---|---|---|---|")
    source, output = folder / "large.csv", folder / "large.parquet"
    six, widest = (3, 12, 50, 200, 5_000, 100_000), (*LEVELS[:-1], 1_000_000)
    timed = {"`--time`": ["--time", "at"], "`--joint`": ["--joint", "--drop", "at"]}
    tables = [
        (sizes, {"levels": six, "with_time": True}, timed),
        (sizes[:1], {"levels": widest}, {"a million levels": []}),
        (sizes[:1], {"levels": widest, "n_classes": 6}, {"a million levels, six classes": []}),
    ]
    for own_sizes, shape, jobs in tables:
        for n_rows in own_sizes:
            write_csv(source, n_rows, **shape)
            for job, options in jobs.items():
                start, command = time.perf_counter(), encode_command(source, output, *options)
                peak = int(python("-c", MEASURE, sys.executable, *command))
                seconds = time.perf_counter() - start
                assert pq.read_metadata(output).num_rows == n_rows
                size = os.path.getsize(source) >> 20
                print(f"| {job} | {n_rows:,} | {size:,} | {seconds:.1f} | {peak >> 20:,} |")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--grow", type=int, nargs="*", default=[5_000_000, 50_000_000])
    parser.add_argument("--folder", help="where to put the files: 10 GB for 50 million rows")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        # As in an installed package, no run but the first should pay for compiling the sources.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        print_header()
        against_peers(Path(folder), options.rows, PEERS)
        other_commands(Path(folder), ["inspect", "apply", "check", "explain", "export"])
        against_peers(Path(folder), 10 * options.rows, ["polars"])
        other_commands(Path(folder), ["apply"])
        formats(Path(folder), options.rows * 144 // 100)
        if options.grow:
            as_rows_grow(Path(folder), options.grow)


if __name__ == "__main__":
    main()
