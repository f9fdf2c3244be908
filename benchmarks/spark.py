"""levelwise on Spark beside Spark ML: fit, transform, and compute every output row.

Run with `python benchmarks/spark.py [--rows 2000000]`. Spark runs in local mode.
"""

import argparse
import os
import sys
import tempfile
import warnings

import numpy as np
import pyarrow.parquet as pq
from harness import make_table, print_header, print_row, race
from pyspark import ml
from pyspark.sql import SparkSession

import levelwise as lw

PARTITIONS = 4


def start_spark():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(PARTITIONS),
    }
    spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def computed(make):
    def job():
        result = make()
        result.write.format("noop").mode("overwrite").save()
        return result

    return job


def spark_ml(data, columns, encoder):
    indexed, outputs = ([f"{name}_{step}" for name in columns] for step in ("index", "out"))
    stages = [
        ml.feature.StringIndexer(
            inputCols=columns, outputCols=indexed, stringOrderType="alphabetAsc"
        ),
        encoder.setInputCols(indexed).setOutputCols(outputs),
    ]
    return ml.Pipeline(stages=stages).fit(data).transform(data).select(*outputs, "y")


def one_hot(data, columns, budget):
    def theirs():
        return spark_ml(data, columns, ml.feature.OneHotEncoder(dropLast=False))

    def ours():
        return lw.OneHotEncoder(sparse=True).fit_transform(data, "y")

    times, results = race(
        {"levelwise": computed(ours), "Spark ML": computed(theirs)}, budget=budget
    )
    found, expected = results["levelwise"].head(100), results["Spark ML"].head(100)
    for row, (*vectors, _) in zip(found, expected, strict=True):
        firsts = np.cumsum([0] + [vector.size for vector in vectors])
        ones = [first + vector.indices[0] for first, vector in zip(firsts, vectors, strict=False)]
        assert (row.features.size, row.features.indices.tolist()) == (firsts[-1], ones)
    print_row("Spark, sparse one-hot", times)


def target(data, columns, budget):
    def theirs():
        encoder = ml.feature.TargetEncoder(labelCol="y", targetType="continuous", smoothing=10)
        return spark_ml(data, columns, encoder)

    def ours(cv):
        return computed(lambda: lw.TargetEncoder(smoothing=10, cv=cv).fit_transform(data, "y"))

    jobs = {"levelwise": ours(None), "Spark ML": computed(theirs), "cross-fitted": ours(5)}
    times, results = race(jobs, budget=budget)
    np.testing.assert_allclose(results["levelwise"].head(100), results["Spark ML"].head(100))
    cross_fitted = times.pop("cross-fitted")
    print_row("Spark, target", times)
    print_row("Spark, target, cross-fitted (Spark ML is not)", times | {"levelwise": cross_fitted})


def main(n_rows=2_000_000):
    warnings.simplefilter("ignore", lw.LeakageWarning)
    budget = n_rows / 30_000  # Seconds: enough for the JVM to warm up, and little for a small run.
    table, y = make_table(n_rows)
    columns, table = table.column_names, table.append_column("y", [y])
    spark = start_spark()
    try:
        with tempfile.TemporaryDirectory() as folder:
            size = -(-n_rows // PARTITIONS)
            for part in range(PARTITIONS):
                pq.write_table(table.slice(part * size, size), f"{folder}/{part}.parquet")
            data = spark.read.parquet(folder)
            print_header()
            one_hot(data, columns, budget)
            target(data, columns, budget)
    finally:
        spark.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    main(parser.parse_args().rows)
