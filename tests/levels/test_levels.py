"""What counts as the same level, and what happens to a value that is none."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import as_dict, matrix, names, quietly, records

import levelwise as lw


def codes(train, new, **parameters):
    with quietly():
        return list(np.asarray(lw.LabelEncoder(**parameters).fit(train).transform(new)))


def test_labels_are_in_sorted_order():
    encoder = lw.LabelEncoder()
    assert list(encoder.fit_transform(["Science", "Arts", "Business"])) == [2, 0, 1]
    assert list(encoder.classes_) == ["Arts", "Business", "Science"]
    assert list(encoder.inverse_transform([1, -1, 2])) == ["Business", None, "Science"]
    assert codes([10, 9, -1, 2.5], [-1, 2.5, 9, 10]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("train", "new", "expected"),
    [
        (["bus", "car"], ["cargo"], [-1]),
        (np.array(["bus", "car"]), np.array(["cargo"]), [-1]),
        ([1, 2, 3], [2.9], [-1]),
        ([1, 2], ["1", 2.0], [0, 1]),
        ([1, 2], ["1.0", " 2 ", "+1", "x", "1e999999999999"], [0, 1, 0, -1, -1]),
        (np.array([0.1, 0.2], np.float32), np.array([0.2, 0.1]), [1, 0]),
        (np.array([0.1, 0.2]), np.array([0.2, 0.1], np.float32), [1, 0]),
        (np.array([0.1, 0.2], np.float16), [0.2, 0.1], [1, 0]),
        ([Decimal("1.50"), Decimal("2.00")], [2, 1.5], [1, 0]),
        ([0.0, 1.0], [-0.0], [0]),
        (["020", "060"], [20, 60.0, 7], [0, 1, -1]),
        (["02134", "2134"], ["2134", "02134", "002134"], [1, 0, -1]),
        ([True, False], ["True", "false", "maybe"], [1, 0, -1]),
        (["True", "False"], [True, False], [1, 0]),
        ([True, False], [1, 0, 2], [1, 0, -1]),
        ([0, 1], np.array([True, False]), [1, 0]),
        ([dt.date(2024, 3, 1), dt.date(2024, 1, 1)], ["2024-03-01", "2024-01-01 00:00"], [1, 0]),
        (["2024-03-01", "2024-01-01"], np.array(["2024-03-01"], "datetime64[ns]"), [1]),
        ([dt.datetime(2024, 1, 1, 9, 30, 0, 500)], ["2024-01-01T09:30:00.000500"], [0]),
        ([2**53, 2**53 + 1, None], [2**53 + 1, 2**53, np.nan], [1, 0, 2]),
        ([2**64 + 1, 2**64, 1], [2**64, 2**64 + 1, 1], [1, 2, 0]),
        (np.array([2**64 - 1, 2**64 - 2], np.uint64), [2**64 - 1], [1]),
        (np.array([-128, 127, 0] * 100, np.int8), [127, 0, -128], [2, 1, 0]),
        (["caf\u00e9", "cafe\u0301", "red", "red "], ["cafe\u0301", "\u00a0red"], [0, 1]),
        (["NA", "None", "", "  "], ["NA", "None", None], [0, 1, 2]),
        (np.array([1, 2], "m8[D]").astype("m8[ns]"), [dt.timedelta(2)], [1]),
        ([b"a", b"b"], ["b"], [1]),
    ],
)
def test_values_match_across_types_and_nothing_else_does(train, new, expected):
    assert codes(train, new) == expected


def test_a_number_that_fits_two_text_levels_is_an_error():
    with pytest.raises(lw.DataError, match='number 20 fits more than one level: "020", "20"'):
        codes(["20", "020"], [20])


def test_every_kind_of_missing_is_one_level():
    pd = pytest.importorskip("pandas")
    encoder = lw.LabelEncoder()
    column = pd.Series(["u", None, np.nan, pd.NA, pd.NaT, ""], dtype=object)
    assert list(encoder.fit_transform(column)) == [0, 1, 1, 1, 1, 1]
    assert list(encoder.transform(pd.Series([np.nan]))) == [1]
    large = pd.Series([2**53, 2**53 + 1, None], dtype="Int64")
    assert list(encoder.fit_transform(large)) == [0, 1, 2]


def test_missing_is_unseen_if_training_had_none():
    encoder = lw.OneHotEncoder().fit({"c": ["a", "b"]})
    with pytest.warns(lw.UnseenLevelWarning, match=r"missing \(1 row\)"):
        assert matrix(encoder.transform({"c": [None]})).tolist() == [[0, 0]]
    ignoring = lw.OneHotEncoder(missing="ignore").fit_transform({"c": ["a", None]})
    assert as_dict(ignoring) == {"c_a": [1, 0]}


def test_case():
    assert codes(["Red", "blue"], ["RED", "Blue"]) == [0, 1]
    assert codes(["Red", "blue"], ["RED"], case="keep") == [-1]
    with pytest.warns(lw.CaseWarning, match=r'"Aa", "aa".*case="fold"'):
        genotypes = lw.LabelEncoder().fit(["Aa", "aa", "Bb"])
    with pytest.warns(lw.UnseenLevelWarning):
        assert list(genotypes.transform(["Aa", "aa", "AA", "bb"])) == [0, 2, -1, -1]
    folded = lw.OneHotEncoder(case="fold").fit_transform({"c": ["red", "Red", "Red", "RED", "x"]})
    assert as_dict(folded) == {"c_Red": [1, 1, 1, 1, 0], "c_x": [0, 0, 0, 0, 1]}


def test_rare_levels_are_grouped_and_take_the_unseen():
    train = {"c": list("aaaabbbcd")}
    for limit in ({"min_count": 2}, {"max_levels": 3}, {"min_count": 0.2}):
        encoder = lw.OneHotEncoder(**limit).fit(train)
        with quietly():
            result = encoder.transform({"c": list("acdz")})
        assert as_dict(result) == {"c_a": [1, 0, 0, 0], "c_b": [0] * 4, "c_rare": [0, 1, 1, 1]}
        assert as_dict(encoder.inverse_transform(result)) == {"c": ["a", None, None, None]}
        assert [row["value"] for row in records(encoder.unseen({"c": list("cz")}))] == ["z"]
    assert lw.OneHotEncoder(max_levels=4).fit(train).levels_ == {"c": list("abcd")}


def test_one_hot_has_exactly_one_one_for_each_column(make_table):
    table = make_table({"degree": ["BA", "MA", "PhD", "BA"], "sex": ["F", "M", "M", "F"]})
    ones = matrix(lw.OneHotEncoder().fit_transform(table))
    assert ones.tolist() == [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [0, 0, 1, 0, 1], [1, 0, 0, 1, 0]]


def test_dummies_and_the_unseen():
    slope = lw.DummyEncoder(reference={"s": "Gtl"}).fit_transform({"s": ["Gtl", "Mod", "Sev"]})
    assert as_dict(slope) == {"s_Mod": [0, 1, 0], "s_Sev": [0, 0, 1]}
    train = {"by": ["bus", "car", "car", "tram"]}
    with quietly():
        assert records(lw.DummyEncoder().fit(train).transform({"by": ["ferry"]})) == [
            {"by_bus": 0.25, "by_tram": 0.25}
        ]
        zeros = lw.DummyEncoder(unknown="reference").fit(train).transform({"by": ["ferry"]})
    assert matrix(zeros).tolist() == [[0, 0]]
    with pytest.raises(lw.DataError, match=r'"cra".*Did you mean "car"'):
        lw.DummyEncoder(reference={"by": "cra"}).fit(train)


@pytest.mark.parametrize("encoder", [lw.DummyEncoder, lw.ContrastEncoder, lw.BinaryEncoder])
def test_an_unseen_value_is_the_training_mean(encoder):
    fitted = encoder()
    train = matrix(fitted.fit_transform({"c": list("aaabbcde")}))
    with quietly():
        assert_allclose(matrix(fitted.transform({"c": ["z"]}))[0], train.mean(0))


def test_a_narrow_type_never_rounds_a_value_into_another_level():
    encoder = lw.DummyEncoder(dtype="uint8").fit({"c": list("aab")})
    assert encoder.transform({"c": ["b"]})["c_b"].type == pa.uint8()
    for value in ("z", None):
        with pytest.raises(lw.DataError, match="uint8 cannot hold"):
            encoder.transform({"c": ["a", value]})
    with pytest.raises(lw.DataError, match="int8 cannot hold"):
        lw.LabelEncoder(dtype="int8").fit_transform(list(range(200)))


def test_the_reference_has_rows():
    pd = pytest.importorskip("pandas")
    column = pd.Categorical(["b", "c", "c"], categories=["a", "b", "c"])
    for table in (pd.DataFrame({"x": column}), pd.DataFrame({"x": column.as_ordered()})):
        assert names(lw.DummyEncoder(reference="first").fit_transform(table)) == ["x_c"]


def test_names_are_unique_and_map_back():
    table = {
        "a_b": ["c", "c"],
        "a": ["b_c", "b c"],
        "t": ["missing", None],
        "size": ["m", "m"],
        "size_m": [1.0, 2.0],
    }
    encoder = lw.TableEncoder()
    result = encoder.fit_transform(table)
    described = {(row["source"], row["level"]): row["name"] for row in records(encoder.describe())}
    assert len({name.replace(" ", "_") for name in described.values()}) == 7
    assert described["size_m", None] == "size_m"
    for (source, level), expected in {
        ("a", "b_c"): [1, 0],
        ("a", "b c"): [0, 1],
        ("t", "missing"): [1, 0],
        ("t", "(missing)"): [0, 1],
        ("size", "m"): [1, 1],
    }.items():
        assert result[described[source, level]].to_pylist() == expected


def test_names_suit_lightgbm():
    pd = pytest.importorskip("pandas")
    lightgbm = pytest.importorskip("lightgbm")
    table = pd.DataFrame(
        {
            "c": [4, 5, None, 4],
            "age [y]": pd.cut([1, 20, 50, 70], [0, 18, 65, 99]),
            "pay": ["<=50K", ">50K", '{"a": 1}', "x\ny"],
        }
    )
    result = lw.OneHotEncoder().fit_transform(table)
    assert names(result)[:3] == ["c_4", "c_5", "c_missing"]
    assert not set("[]<") & set("".join(names(result)))
    dataset = lightgbm.Dataset(result, [0, 1, 0, 1], params={"verbose": -1}).construct()
    assert dataset.num_feature() == 10


def test_a_huge_dense_result_is_refused_with_its_size():
    identifiers = {"id": pa.array(np.arange(1_000_000)).cast(pa.string())}
    with pytest.raises(lw.LimitError, match=r"1,000,000 columns.*GiB.*sparse=True"):
        lw.OneHotEncoder().fit_transform(identifiers)
    assert lw.OneHotEncoder(sparse=True).fit_transform(identifiers).nnz == 1_000_000


@pytest.mark.parametrize("unknown", ["auto", "nan"])
@pytest.mark.parametrize("columns", [None, ["a", "b"]])
def test_sparse_equals_dense(unknown, columns):
    train = {"a": ["x", "y", None], "n": [0.5, 0.0, 2.0], "b": list("pqq")}
    new = {"a": ["y", "new", None], "n": [0.5, 2.0, 0.0], "b": ["q", "p", None]}
    with quietly():
        dense, sparse = (
            lw.OneHotEncoder(columns, unknown=unknown, sparse=sparse).fit(train).transform(new)
            for sparse in (False, True)
        )
    assert sparse.format == "csr"
    assert_allclose(matrix(sparse), matrix(dense))


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([{"a": 1}], "nested values"),
        ([["a"], "b"], "MultiHotEncoder"),
        ([b"\xff"], "not UTF-8"),
        (["\udc80"], "not valid Unicode"),
        ([1j], "complex"),
    ],
)
def test_values_that_are_no_levels_name_their_column(column, cause):
    with pytest.raises(lw.DataError, match=f'Column "c" .*{cause}'):
        lw.OneHotEncoder().fit({"c": column})


@pytest.mark.parametrize(
    "parameters",
    [
        {"unknown": "skip"},
        {"missing": None},
        {"case": True},
        {"min_count": -1},
        {"max_levels": 0},
        {"dtype": "text"},
        {"dtype": str},
        {"dtype": "float16"},
        {"order": {"c": "abc"}},
        {"order": {"c": ["a", "a"]}},
        {"order": {"c": ["a", None]}},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(lw.ParameterError, match=next(iter(parameters))):
        lw.OneHotEncoder(**parameters).fit({"c": ["a"]})


def test_one_column_in_gives_one_column_out():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for kind in (pd.Series, pl.Series, np.array):
            result = lw.LabelEncoder().fit_transform(kind(["b", "a"]))
            assert type(result) is type(kind([1]))
            assert list(result) == [1, 0]
    assert lw.LabelEncoder().fit_transform(pa.array(["b", "a"])).to_pylist() == [1, 0]
    assert names(lw.OneHotEncoder().fit_transform(pd.Series(["a"], name="s"))) == ["s_a"]


def test_objects_that_rows_share_are_still_compared_by_value():
    spellings = np.array(["a", "".join(["a", " "]), "b", None, 1, 1.0, float("nan")], object)
    rows = np.random.default_rng(0).integers(len(spellings), size=50_000)
    result = lw.LabelEncoder().fit_transform(spellings[rows])
    assert (result == np.array([1, 1, 2, 3, 0, 0, 3])[rows]).all()


@pytest.mark.parametrize("n_levels", [3, 200, 255, 256, 70_000])
def test_a_long_column_is_counted_exactly(n_levels):
    numbers = np.random.default_rng(0).integers(n_levels + 1, size=400_001)
    column = pa.array(numbers, mask=numbers == 0)
    for typed in (column, column.cast(pa.string()), column.dictionary_encode(), numbers):
        assert (
            np.asarray(lw.CountEncoder().fit_transform(typed)) == np.bincount(numbers)[numbers]
        ).all()


def test_a_result_without_columns_keeps_its_rows(make_table):
    table = make_table({"c": ["x"] * 3})
    if hasattr(table, "height") and not table.drop("c").height:
        pytest.skip("this polars has no frame with rows but no columns")
    assert len(lw.DummyEncoder().fit_transform(table)) == 3


def test_rarer_column_types():
    pl = pytest.importorskip("polars")
    with_null = pa.array(["b", None]).dictionary_encode(null_encoding="encode")
    for column in (
        pl.Series([9, None, 1], dtype=pl.Int128),
        pl.Series(["z", "b", None, "a"], dtype=pl.Categorical)[1:],
        pl.Series(["b", None, "a"], dtype=pl.Enum(["b", "z", "a"])),
        pa.RunEndEncodedArray.from_arrays([1, 2, 3], ["b", None, "a"]),
        pa.chunked_array([with_null, pa.array(["a"]).dictionary_encode()]),
        [{"c": "b"}, {}, {"c": "a"}],
    ):
        assert matrix(lw.LabelEncoder().fit_transform(column)).ravel().tolist() == [1, 2, 0]


def test_large_integers_decode_exactly_beside_a_missing_one():
    pd = pytest.importorskip("pandas")
    encoder = lw.LabelEncoder().fit([5, 2**53 + 1])
    for encoded in ([1, -1], pd.Series([1, -1])):
        assert int(encoder.inverse_transform(encoded)[0]) == 2**53 + 1
    with pytest.raises(lw.DataError, match="Row 1 has 7"):
        encoder.inverse_transform([7])


@pytest.mark.parametrize("unknown", ["auto", "nan"])
def test_a_sparse_result_decodes_without_being_made_dense(unknown):
    table = {"id": np.arange(200_000).astype(str), "n": np.arange(200_000.0)}
    encoder = lw.OneHotEncoder(["id"], sparse=True, unknown=unknown)
    assert (encoder.inverse_transform(encoder.fit_transform(table))[:, 0] == table["id"]).all()
    with quietly():
        encoded = encoder.transform({"id": ["7", "new"], "n": [0, 2.5]})
    assert encoder.inverse_transform(encoded).tolist() == [["7", 0], [None, 2.5]]
    with pytest.raises(lw.DataError, match="Row 1 has"):
        encoder.inverse_transform(2 * encoded)


def test_rows_that_differ_below_rounding_are_not_decoded_as_one():
    encoder = lw.ContrastEncoder(coding=[[1e18, 1], [0, 2], [0, 0]]).fit(["a", "b", "c"])
    with pytest.raises(lw.DataError, match="Row 1 has"):
        encoder.inverse_transform(np.array([[1e18, 2], [1e18, 1]]))
