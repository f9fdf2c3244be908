"""Regression and VIF beside their peers, and the memory of absorbing a very wide factor.

Run `python benchmarks/regression.py`, or with `--small` to see that it works.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from functools import partial

import numpy as np
from harness import LEVELS, NARROW, make_table, milliseconds, print_header, print_row, race

import levelwise as lw


def with_number_and_target(n_rows, levels):
    table, target = make_table(n_rows, levels)
    x = np.random.default_rng(1).normal(size=n_rows) + 0.5 * target
    return table.append_column("x", [x]).append_column("y", [target + 2 * x])


def least_squares(n_rows):
    import pyfixest
    import statsmodels.formula.api as smf

    text = with_number_and_target(n_rows, NARROW).to_pandas()
    factors = list(text.columns[:-2])
    terms = " + ".join(factors)
    for kind, frame in {
        "text": text,
        "category": text.astype(dict.fromkeys(factors, "category")),
    }.items():

        def ours(frame=frame):
            return lw.explain(frame, "y", reference="first").coefficients

        def absorbed(frame=frame):
            return pyfixest.feols(f"y ~ x | {terms}", frame, vcov="iid", lean=True).tidy()

        def dummies(frame=frame):
            fit = smf.ols(f"y ~ {terms} + x", frame).fit()
            return fit.params, fit.bse

        times, results = race({"levelwise": ours, "pyfixest": absorbed, "statsmodels": dummies})
        table = results["levelwise"][["estimate", "se"]].to_numpy()
        np.testing.assert_allclose(table.T, results["statsmodels"], rtol=1e-6)
        np.testing.assert_allclose(table[-1], results["pyfixest"].iloc[0, :2], rtol=1e-5)
        job = f"OLS, narrow plus one number, pandas {kind}"
        print_row(job, times)


def generalised(n_rows):
    import pyfixest
    from glum import GeneralizedLinearRegressor

    frame = with_number_and_target(n_rows, NARROW).to_pandas()
    factors, rng = list(frame.columns[:-2]), np.random.default_rng(3)
    frame = frame.astype(dict.fromkeys(factors, "category"))
    score = (frame.pop("y") - frame.x).to_numpy() / 3 - 1
    targets = {
        "logistic": 1 * (rng.logistic(size=n_rows) < score),
        "poisson": rng.poisson(np.exp(score)),
    }
    for family, y in targets.items():
        whole = frame.assign(y=y)

        def ours(family=family, whole=whole):
            return lw.explain(whole, "y", family=family, reference="first")

        def glum(family=family, y=y):
            kind = family.replace("logistic", "binomial")
            model = GeneralizedLinearRegressor(family=kind, alpha=0, drop_first=True).fit(frame, y)
            return model.coef_, model.std_errors(frame, y, robust=False, dispersion=1)

        def absorbed(family=family, whole=whole):
            fit = (
                pyfixest.fepois if family == "poisson" else partial(pyfixest.feglm, family="logit")
            )
            return fit(f"y ~ x | {' + '.join(factors)}", whole, vcov="iid").tidy()

        times, results = race(
            {"levelwise": lambda: ours().coefficients, "glum": glum, "pyfixest": absorbed}, 5
        )
        table, (slopes, errors) = results["levelwise"], results["glum"]
        np.testing.assert_allclose(table.estimate[1:], slopes, atol=0.1 * errors.max())
        np.testing.assert_allclose(table.se, errors, rtol=0.03)
        print_row(f"{family}, narrow plus one number, pandas category", times)
        print_row(
            "the same, printed: with term tests, adjusted means and sentences",
            race({"levelwise": lambda: str(ours())})[0],
        )


def variance_inflation(n_rows, levels):
    import pandas as pd
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    frame = make_table(n_rows, levels)[0].to_pandas()

    def encode():
        return pd.get_dummies(frame, drop_first=True).to_numpy(float)

    def by_inverse(dummies):
        return np.linalg.inv(np.corrcoef(dummies, rowvar=False)).diagonal()

    def by_regressions(dummies):
        design = np.column_stack([np.ones(n_rows), dummies])
        return [variance_inflation_factor(design, at) for at in range(1, design.shape[1])]

    def run(job, jobs):
        times, results = race(jobs)
        for vif in results.values():
            np.testing.assert_allclose(vif, results["levelwise"], rtol=1e-8)
        print_row(job, times)

    dummies = encode()
    size = f"{n_rows:,} rows, {dummies.shape[1]} dummies"
    from_table = {
        "levelwise": lambda: lw.collinearity(frame, reference="first").columns["vif"],
        "NumPy": lambda: by_inverse(encode()),
        "NumPy given the dummies": lambda: by_inverse(dummies),
        "statsmodels given the dummies": lambda: by_regressions(dummies),
    }
    run(f"VIF, {size}, from the table", from_table)
    from_matrix = {
        "levelwise": lambda: lw.collinearity(dummies).columns["vif"],
        "NumPy": lambda: by_inverse(dummies),
    }
    run(f"VIF, {size}, from the dummy matrix", from_matrix)


def absorb(n_rows, n_levels):
    """Runs in a process of its own, so that the peak is this job's, with its input."""
    rng = np.random.default_rng(2)
    person = rng.permutation(np.arange(n_rows) % n_levels)
    table = with_number_and_target(n_rows, NARROW)
    y = table["y"].to_numpy()
    expected = lw.explain(table, "y").coefficients[-1:].to_pylist()[0]
    table = table.drop_columns("y").append_column("person", [person])
    start = time.perf_counter()
    result = lw.explain(table, y + rng.normal(size=n_levels)[person], categorical="person")
    slope, levels = result.coefficients[-1:].to_pylist()[0], result.levels
    seconds = time.perf_counter() - start
    assert result.absorbed == "person"
    assert len(levels) > n_levels
    assert abs(slope["estimate"] - expected["estimate"]) < 3 * slope["se"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / 2 ** (20 if sys.platform == "darwin" else 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="use a small table")
    small = parser.parse_args().small
    n_rows, n_levels = (20_000, 2_000) if small else (1_000_000, LEVELS[-1])
    # First, because on Linux a child's peak starts at its parent's.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        seconds, mebibytes = pool.apply(absorb, (n_rows, n_levels))
    print_header()
    least_squares(n_rows)
    generalised(n_rows)
    variance_inflation(20_000, NARROW[:3] if small else NARROW)
    print(
        f"| OLS, narrow plus {n_levels:,} absorbed levels; peak {mebibytes:,.0f} MiB "
        f"| {milliseconds(seconds)} | |"
    )


if __name__ == "__main__":
    main()
