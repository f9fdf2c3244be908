"""What a user's type checker makes of the public names."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import levelwise as lw

PROGRAM = """
from pathlib import Path
from typing import Any, assert_type

import numpy as np
import polars as pl
from numpy.typing import NDArray

import levelwise as lw


class Power(lw.LevelEncoder):
    power: float = 1.0

    def codebook(self, levels: lw.Levels) -> lw.Codebook:
        return lw.Codebook(levels.counts**self.power, unseen=0)


def use(frame: pl.DataFrame, array: NDArray[np.str_]) -> None:
    encoder = lw.TargetEncoder("city", smoothing=5, cv=None, dtype=np.float32)
    assert_type(encoder.fit(Path("sales.csv"), "y"), lw.TargetEncoder)
    assert_type(encoder.fit_transform(frame, frame["y"], groups="shop"), pl.DataFrame)
    assert_type(encoder.fit_transform(array, [1, 2]), NDArray[Any])
    assert_type(encoder.transform(frame), pl.DataFrame)
    assert_type(encoder.transform(frame.lazy()), pl.LazyFrame)
    assert_type(encoder.transform(array), NDArray[Any])
    assert_type(encoder.levels_, dict[str, list[str | None]])
    assert_type(lw.CountEncoder().fit_transform(frame, time="at"), pl.DataFrame)
    assert_type(lw.CountEncoder().fit_transform(array), NDArray[Any])
    assert_type(lw.LabelEncoder([0, 1]).inverse_transform(frame), pl.DataFrame)
    assert_type(Power("city", power=2, min_count=5).fit_transform(frame), pl.DataFrame)
    table = lw.TableEncoder(methods={"a": "woe", "b": Power()}, order={"c": ["S", "M"]})
    assert_type(table.fit_transform(frame, "y"), pl.DataFrame)
    assert_type(table.fit_transform(array), NDArray[Any])
    assert_type(lw.load("encoder.json").transform(frame), pl.DataFrame)
    table.fit({"a": ["x"]}).partial_fit([{"a": "x"}]).transform(frame["a"])
    lw.compare("sales.csv", "y", ["auto"], columns=["a"])

    lw.TargetEncoder("city", smothing=5)  # call-arg
    lw.OneHotEncoder(missing="drop")  # arg-type
    Power(power="two")  # arg-type
    lw.TargetEncodr()  # attr-defined
    encoder.transform(None)  # call-overload
    lw.compare(None, "y")  # arg-type
"""
# Large, and no part of these signatures.
CONFIG = """
[mypy]
strict = true
follow_imports = silent
ignore_missing_imports = true
[mypy-onnx.*,pandas.*,pyarrow.*,pyspark.*,scipy.*,sklearn.*,torch.*,rich.*,duckdb.*]
follow_imports = skip
follow_imports_for_stubs = true
"""


def test_good_calls_check_and_mistakes_do_not(tmp_path):
    pytest.importorskip("mypy")
    pytest.importorskip("polars")
    package = Path(lw.__file__).parent
    assert (package / "py.typed").exists()
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text(CONFIG)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(package.parent)},
        capture_output=True,
        text=True,
    )
    found = re.findall(r"^program\.py:(\d+): error: .*\[([\w-]+)\]$", done.stdout, re.MULTILINE)
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(str(number), line.split("# ")[1]) for number, line in lines if "# " in line]
    assert found == expected, done.stdout + done.stderr
