"""Whatever stops a run, the files are as they were."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("folder")


resource = pytest.importorskip("resource")

# Under a limit on file size, Python would leave cut-off bytecode behind.
COMMAND = [sys.executable, "-B", "-m", "levelwise"]


@pytest.fixture
def untouched(folder, staff):
    """Earlier outputs, and a check that they and the folders are as they were."""
    for name in ("out.csv", "out.parquet", "out.xlsx", "enc.json"):
        Path(name).write_text("earlier")

    def state():
        return {path: path.read_bytes() for path in folder.parent.rglob("*") if path.is_file()}

    before = state()
    return lambda: state() == before


def run(*arguments, limit, **more):
    kind, size = limit
    return subprocess.run(
        [*COMMAND, *arguments],
        preexec_fn=lambda: resource.setrlimit(kind, (size, size)),
        capture_output=True,
        text=True,
        **more,
    )


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx"])
def test_no_room_for_the_output(staff, untouched, output):
    options = ("-o", output, "--save", "enc.json")
    result = run("encode", staff, *options, limit=(resource.RLIMIT_FSIZE, 4_000))
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert "Traceback" not in result.stderr
    assert untouched()


def test_failing_to_save_keeps_the_earlier_output(cli, staff, untouched, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("levelwise.state.saved.document.write", full)
    result = cli("encode", staff, "-o", "out.csv", "--save", "enc.json")
    assert result.code == 1
    assert "No space left" in result.err
    assert untouched()


@pytest.mark.usefixtures("small_batches")
def test_bad_row_in_a_late_batch(cli, staff, write):
    cli("encode", write("c,n\na,1\nb,2\n"), "--unknown", "error", "--save", "enc.json")
    write("c,n\n" + "a,1\n" * 500 + "z,1\n")
    write("earlier", "out.parquet")
    assert cli("apply", "enc.json", "table.csv", "-o", "out.parquet").code == 1
    assert Path("out.parquet").read_text() == "earlier"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_interrupt(untouched, stop):
    arguments = ["encode", "-", "-o", "out.csv", "--save", "enc.json"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"a,b\n" * 100_000)  # More than a pipe holds, so it is being read.
        time.sleep(0.05)
        process.send_signal(stop)
        assert process.wait() == 130
        assert b"Traceback" not in process.stderr.read()
    assert untouched()


@pytest.mark.parametrize("format_", ["csv", "parquet"])
def test_closed_pipe(staff, untouched, format_):
    reader, writer = os.pipe()
    os.close(reader)
    options = ["--method", "employee_id=label", "--output-format", format_, "--save", "enc.json"]
    result = subprocess.run(
        [*COMMAND, "encode", staff, *options], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")
    assert untouched()


def test_a_parquet_index_that_would_not_fit_is_refused(cli, write, monkeypatch):
    write("id\n" + "".join(f"k{i}\n" for i in range(8_000)))
    monkeypatch.setenv("LEVELWISE_MAX_GIB", "0.01")
    monkeypatch.setattr("levelwise.io.options.BATCH_BYTES", 1 << 20)
    result = cli("encode", "table.csv", "--method", "id=onehot", "-o", "out.parquet")
    assert (result.code, Path("out.parquet").exists()) == (1, False)
    assert "write Arrow or CSV" in result.err


def test_too_wide_a_result_is_refused_under_a_memory_cap(write):
    write("id,n\n" + "".join(f"k{i},1\n" for i in range(150_000)))
    options = ("--method", "id=onehot", "-o", "out.parquet")
    result = run("encode", "table.csv", *options, limit=(resource.RLIMIT_DATA, 2 << 30))
    assert result.returncode == 1
    assert "150,001 columns" in result.stderr
    assert "--max-levels" in result.stderr
