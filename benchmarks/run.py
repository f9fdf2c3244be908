"""Runs the speed benchmarks, or those named, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

ALL = ("encoding", "regression", "one_row", "files", "wide", "models", "over_time", "spark")

for name in sys.argv[1:] or ALL:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
