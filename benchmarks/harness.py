"""Timing side by side, and the standard table."""

import gc
import statistics
import time

import numpy as np
import pyarrow as pa

LEVELS = (3, 5, 12, 30, 50, 200, 5_000, 100_000)
NARROW = LEVELS[:5]
LONG_LABEL = "Department of works, unit {}"


def zipf_codes(rng, n_levels, n_rows):
    shares = 1 / np.arange(1, n_levels + 1)
    return rng.permutation(n_levels)[rng.choice(n_levels, n_rows, p=shares / shares.sum())]


def make_table(n_rows=1_000_000, levels=LEVELS, seed=0, label="level_{}"):
    """String columns with Zipf-distributed levels, and a numeric target that depends on them.

    A level has the same effect whatever the seed, so that tables can be stacked.
    """
    rng = np.random.default_rng(seed)
    columns, target = {}, rng.normal(size=n_rows)
    for position, n_levels in enumerate(levels):
        codes = zipf_codes(rng, n_levels, n_rows)
        words = pa.array([label.format(i) for i in range(n_levels)], pa.large_string())
        columns[f"c{position}"] = words.take(codes)
        target += 0.3 * np.random.default_rng(position).normal(size=n_levels)[codes]
    return pa.table(columns), target


def race(jobs, budget=2.0, most=15):
    """The median seconds of each job, run in turns after one run to warm up, and its result.

    A job stops repeating once it has used `budget` seconds; one that is over it runs just once.
    """
    results, times, spent = {}, {name: [] for name in jobs}, dict.fromkeys(jobs, 0.0)
    for turn in range(most + 1):
        for name, job in jobs.items():
            if spent[name] > budget:
                continue
            results.pop(name, None)
            gc.collect(0)
            start = time.perf_counter()
            results[name] = job()
            seconds = time.perf_counter() - start
            spent[name] += seconds
            if turn or seconds > budget:
                times[name].append(seconds)
    return {name: statistics.median(runs) for name, runs in times.items()}, results


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def print_header():
    print("| job | levelwise, ms | peers, ms (times slower) |\n|---|---|---|")


def print_row(job, times):
    """`times` has "levelwise" and its peers."""
    ours = times["levelwise"]
    peers = sorted((seconds, name) for name, seconds in times.items() if name != "levelwise")
    shown = ", ".join(f"{name} {milliseconds(s)} ({s / ours:,.1f}x)" for s, name in peers)
    print(f"| {job} | {milliseconds(ours)} | {shown} |", flush=True)
