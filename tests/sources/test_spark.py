import datetime as dt
import json
import os
import warnings
from contextlib import contextmanager
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from support import as_dict, matrix, quietly

import levelwise as lw

pytest.importorskip("pyspark")
from pyspark.errors import PythonException
from pyspark.sql import functions as F

from levelwise.sources.spark import source as spark_source
from levelwise.sources.spark.source import SparkSource
from levelwise.stats import group_stats

pytestmark = pytest.mark.xdist_group("spark")

N_ROWS = 600


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    shop = rng.integers(40, size=N_ROWS)
    return pa.table(
        {
            "id": [f"customer {i}" for i in range(N_ROWS)],
            "size": rng.choice(np.array(["S", " M", "L", None]), N_ROWS).tolist(),
            "shop": [f"shop {i}" for i in shop],
            "x": rng.normal(size=N_ROWS),
            "y": shop / 10 + rng.normal(size=N_ROWS),
        }
    )


@pytest.fixture(scope="module")
def data(spark, table):
    """The table in its own order, in partitions of uneven size, one of them empty."""
    rows = [tuple(row.values()) for row in table.to_pylist()]
    parts = spark.sparkContext.parallelize([rows[:7], [], rows[7:401], rows[401:]], 4)
    schema = "id string, size string, shop string, x double, y double"
    return spark.createDataFrame(parts.flatMap(list), schema).localCheckpoint()


def assert_close(found, expected):
    found, expected = as_dict(found), as_dict(expected)
    assert list(found) == list(expected)
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, rel=1e-9, nan_ok=True), name


@contextmanager
def heard():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", lw.LevelwiseWarning)
        yield caught


def test_memory_streaming_and_spark_agree(data, table, tmp_path):
    on_spark, in_memory = lw.TableEncoder(), lw.TableEncoder()
    with quietly():
        found = on_spark.fit_transform(data, "y")
        expected = in_memory.fit_transform(table, "y")
        streamed = lw.TableEncoder().fit_transform(table.to_reader(max_chunksize=77), "y")
    assert found.columns == ["id", *expected.column_names, "y"]
    # Under coalesce, one task reads every partition.
    found = found.coalesce(1).toArrow()
    assert_close(found.drop_columns(["id", "y"]), expected)
    assert_close(streamed.read_all().select(expected.column_names), expected)
    assert found["id"].to_pylist() == table["id"].to_pylist()

    on_spark.save(tmp_path / "encoder.json")
    new = table.slice(0, 50).to_pandas().assign(x=0.5)
    assert_close(lw.load(tmp_path / "encoder.json").transform(new), in_memory.transform(new))


def test_the_saved_file_is_the_one_that_pandas_gives(data, table, tmp_path):
    saved = []
    for source in (data, table.to_pandas()):
        lw.OneHotEncoder(["size", "shop"]).fit(source).save(tmp_path / "encoder.json")
        saved.append(json.loads((tmp_path / "encoder.json").read_bytes()))
    assert saved[0] == saved[1]


def test_groups_and_weights_agree_with_memory(data, table):
    data = data.select("shop", "size", "y", F.abs("x").alias("w"))
    encoder = lw.TargetEncoder()
    found = encoder.fit_transform(data, "y", sample_weight="w", groups="shop").toArrow()
    expected = encoder.fit_transform(data.toArrow(), "y", sample_weight="w", groups="shop")
    assert found.column_names == ["size", "shop", "y", "w"]
    assert_close(found.select(["size"]), expected)


@pytest.mark.parametrize("columns", [["id", "shop", "x", "y"], ["shop", "x", "y"]])
def test_repeated_rows_share_a_fold_as_in_memory(data, columns):
    twice = data.select(columns).union(data.select(columns))
    with quietly():
        found = lw.TableEncoder().fit_transform(twice, "y").toArrow()
        expected = lw.TableEncoder().fit_transform(twice.toArrow(), "y")
    assert found.column_names[0] == columns[0]
    assert_close(found.select(expected.column_names), expected)
    assert_close(expected[:N_ROWS], expected[N_ROWS:])


def test_a_blank_column_of_numbers_comes_out_as_doubles(data, table):
    encoder = lw.OneHotEncoder(["size"]).fit(table)
    result = encoder.transform(data.withColumn("x", F.lit(None).cast("string")))
    assert (dict(result.dtypes)["x"], np.isnan(result.first()["x"])) == ("double", True)


def unrepeatable(spark):
    """Out of a shuffle, in another order each time. Each row has a level of its own."""
    noise = F.udf(lambda: int.from_bytes(os.urandom(3)), "long").asNondeterministic()
    rows = spark.range(300).select(F.col("id").cast("string").alias("level"), (F.col("id") % 2))
    return rows.toDF("level", "y").repartition(3).sortWithinPartitions(noise())


def failing_once(data, marker):
    def batches(incoming):
        for batch in incoming:
            yield batch
            if not marker.exists():
                marker.touch()
                raise OSError("This task fails once.")

    return data.mapInArrow(batches, data.schema)


@pytest.mark.parametrize("checkpoint_folder", [False, True])
def test_no_row_sees_its_own_target_after_a_shuffle_and_retries(spark, tmp_path, checkpoint_folder):
    data = unrepeatable(spark)
    assert data.collect() != data.collect()
    if checkpoint_folder:
        spark.sparkContext.setCheckpointDir(str(tmp_path / "checkpoints"))
    try:
        encoder = lw.TargetEncoder(smoothing=0)
        result = encoder.fit_transform(failing_once(data, tmp_path / "reading"), "y")
    finally:
        spark.sparkContext._jsc.sc().setCheckpointDir(None)
    rows = failing_once(result, tmp_path / "encoding").collect()
    assert (tmp_path / "reading").exists()
    assert (tmp_path / "encoding").exists()
    assert (tmp_path / "checkpoints").exists() == checkpoint_folder
    # A row that changed folds would get its own target, 0 or 1, in place of the prior.
    assert len(rows) == 300
    assert all(0.4 < row.level < 0.6 for row in rows)
    assert result.collect() == rows


def test_stored_rows_that_differ_between_passes_are_refused(spark, monkeypatch):
    data = unrepeatable(spark)
    monkeypatch.setattr(type(data), "localCheckpoint", lambda self: self)
    with pytest.raises(lw.DataError, match="two different copies"):
        lw.TargetEncoder().fit_transform(data, "y")


def test_awkward_names_and_sparks_own_types(spark):
    from pyspark.ml.linalg import Vectors

    moment = dt.datetime(2024, 3, 1, 12, 30, tzinfo=dt.UTC)
    columns = {
        "a.b": pa.array([Decimal("1.50"), Decimal("2.00"), None]),
        "`a b`": [moment, None, moment],
        "A.B": [dt.date(2024, 1, 1)] * 3,
        "id": [["p", "q"], [], None],
        "mark": [True, False, None],
        "c0": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        "price": pa.array([Decimal("0.10")] * 3),
    }
    table = pa.table(columns)
    methods = dict.fromkeys(["a.b", "`a b`", "A.B"], "onehot") | {"c0": "passthrough"}
    encoder = lw.TableEncoder(methods=methods, dtype="uint8")
    expected = as_dict(encoder.fit_transform(table))
    vector = F.udf(lambda: Vectors.dense([1, 2]), Vectors.dense([]).__UDT__)()
    data = spark.createDataFrame(table)
    found = encoder.fit(data).transform(data.withColumn("vector", vector))
    assert found.columns == [*expected, "vector"]
    assert found.dtypes[0] == ("a.b_1.5", "smallint")
    assert found.first().vector == Vectors.dense([1, 2])
    assert as_dict(found.drop("vector").toArrow()) == expected


def test_sparse_output_is_a_vector_that_spark_ml_takes(data, table):
    from pyspark.ml.stat import Summarizer

    encoder = lw.OneHotEncoder(["size", "shop"], sparse=True)
    expected = matrix(encoder.fit_transform(table.drop_columns("id"), "y"))
    found = encoder.fit_transform(data.drop("id").withColumnRenamed("y", "features"), "features")
    assert found.columns == ["features", "features_2"]
    np.testing.assert_array_equal([row[1].toArray() for row in found.collect()], expected)
    means = found.select(Summarizer.mean(found[1])).first()[0]
    np.testing.assert_allclose(means.toArray(), expected.mean(0))


def test_unseen_values_and_the_training_table_are_reported_on_the_driver(data, table):
    encoder = lw.TargetEncoder(["size", "shop"]).fit(table, "y")
    new = data.replace("shop 3", "shop 99")
    with heard() as caught:
        lw.OneHotEncoder(["size", "shop"]).fit(table, "y").transform(new).collect()
    assert [warning.message.values for warning in caught] == [{"shop": ["shop 99"]}]
    with heard() as caught:
        encoder.transform(data).collect()
    assert [warning.category for warning in caught] == [lw.LeakageWarning]
    # The suite turns warnings into errors, which must not harm the session.
    assert len(encoder.transform(new).collect()) == N_ROWS
    assert as_dict(encoder.unseen(new)) == as_dict(encoder.unseen(new.toArrow()))
    assert as_dict(encoder.drift(new)) == as_dict(encoder.drift(new.toArrow()))


def test_a_normal_share_of_unseen_values_is_quiet(data, table):
    encoder = lw.LabelEncoder(["id"], dtype="category").fit(table[::2])
    with heard() as caught:
        codes = encoder.transform(data).toArrow()["id"].to_numpy()
    assert not caught
    assert np.isnan(codes).sum() == N_ROWS // 2


def test_errors_reach_the_caller_as_they_do_in_memory(data, table):
    encoder = lw.OneHotEncoder(["shop"], unknown="error").fit(table)
    with pytest.raises(lw.UnseenLevelError, match="shop 99") as caught:
        encoder.transform(data.replace("shop 3", "shop 99"))
    assert caught.value.counts == {"shop": {"shop 99": table["shop"].to_pylist().count("shop 3")}}
    gap = data.withColumn("y", F.when(F.col("id") != "customer 9", F.col("y")))
    with pytest.raises(lw.DataError, match=r"first in row 3\..*within partition 2"):
        lw.TargetEncoder(["shop"]).fit(gap, "y")
    with pytest.raises(PythonException, match='Column "size" is missing'):
        lw.LabelEncoder(["size"], missing="error").fit(table.drop_null()).transform(data).collect()


def test_what_spark_cannot_do_is_refused_by_name(spark, data):
    with pytest.raises(lw.ParameterError, match="toArrow"):
        lw.LabelEncoder(["size"]).fit(data).inverse_transform(data)
    with pytest.raises(lw.DataError, match="must name a column"):
        lw.TargetEncoder().fit(data, [0] * N_ROWS)
    with pytest.raises(lw.DataError, match='More than one column is named "x"'):
        lw.OneHotEncoder().fit(data.select("x", "x"))
    with pytest.raises(lw.DataError, match="streaming"):
        lw.OneHotEncoder().fit(spark.readStream.format("rate").load())
    with pytest.raises(lw.LimitError, match="sparse=True"):
        lw.HashingEncoder(["id"], n_buckets=20_000).fit({"id": ["a"]}).transform(data)


def test_no_rows(data, table):
    with pytest.raises(lw.DataError, match="0 rows"):
        lw.TargetEncoder().fit_transform(data.limit(0), "y")
    encoder = lw.OneHotEncoder(["size"]).fit(table)
    found = encoder.transform(data.where("x > 99"))
    assert (found.columns, found.collect()) == (list(encoder.get_feature_names_out()), [])


def test_large_summaries_are_merged_before_they_reach_the_driver(spark, monkeypatch):
    """The patches hold on the driver alone, and so show what it was given."""
    monkeypatch.setattr(spark_source, "DRIVER_BYTES", 1_000)
    monkeypatch.setattr(group_stats, "unite", None)
    data = spark.range(0, 2_000, numPartitions=10).select(F.format_string("n%04d", "id"))
    encoder = lw.LabelEncoder().fit(data.toDF("id"))
    assert encoder.levels_ == {"id": [f"n{i:04}" for i in range(2_000)]}
    in_order = SparkSource(data.toDF("id")).reduce(
        lambda frame: frame.column("id").native.to_pylist(),
        lambda parts: [value for part in parts for value in part],
    )
    assert in_order == encoder.levels_["id"]


def test_columns_that_are_dropped_or_pruned_do_not_stay(data):
    encoder = lw.TableEncoder(["size", "shop"], methods={"size": "label", "shop": "drop"})
    assert encoder.fit_transform(data, "y").columns == ["id", "size", "x", "y"]
    twice = data.select("x", "y", (2 * F.col("x")).alias("2x"))
    assert len(lw.CollinearityPruner().fit_transform(twice).columns) == 2


def test_regression_agrees_with_memory(data, table):
    options = {"columns": ["size", "x"], "cluster": "shop"}
    found, expected = (lw.explain(source, "y", **options) for source in (data, table))
    assert found.n == expected.n
    for figure in ("estimate", "se"):
        np.testing.assert_allclose(found.coefficients[figure], expected.coefficients[figure])
    found, expected = (lw.collinearity(source, ["size", "shop", "x"]) for source in (data, table))
    np.testing.assert_allclose(found.terms["gvif"], expected.terms["gvif"])


def test_dates_are_encoded_as_in_memory(spark):
    days = [dt.date(2023, 1, 1) + dt.timedelta(11 * n) for n in range(60)]
    table = pa.table({"on": [*days, None], "text": [None, *map(str, days)]})
    encoded = lw.DateEncoder(model="linear").fit_transform(spark.createDataFrame(table))
    expected = lw.DateEncoder(model="linear").fit_transform(table)
    np.testing.assert_allclose(matrix(encoded.toArrow()), matrix(expected), atol=1e-12)


def test_bins_are_those_of_the_table(data, table):
    on_spark = lw.TargetEncoder(["x"], bins=5, unknown="error").fit(data, "y")
    in_memory = lw.TargetEncoder(["x"], bins=5).fit(table, "y")
    assert on_spark.levels_ == in_memory.levels_
    with quietly():
        found, expected = on_spark.transform(data).toArrow(), in_memory.transform(table)
    assert_close(found.select(["x"]), expected.select(["x"]))
