import hashlib

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import as_dict, matrix, quietly

import levelwise as lw


def test_counts_shares_and_digits():
    column = list("aaabbc")
    assert list(lw.CountEncoder().fit_transform(column)) == [3, 3, 3, 2, 2, 1]
    with quietly():
        assert list(lw.CountEncoder(output="share").fit(column).transform(["a", "z"])) == [0.5, 0]
    digits = lw.BinaryEncoder(base=3).fit_transform(np.arange(10))
    assert ["".join(str(int(d)) for d in row) for row in digits] == [
        np.base_repr(n, 3).zfill(3) for n in range(10)
    ]


def test_the_hash_is_the_documented_one():
    values = ["a", "caf\u00e9", "17"]
    expected = [int(hashlib.md5(value.encode()).hexdigest()[-8:], 16) % 7 for value in values]
    encoder = lw.HashingEncoder(n_buckets=7).fit(["other"])
    ones = encoder.transform([" a", "cafe\u0301", 17.0, None])
    assert (list(ones.argmax(1)[:3]), list(ones.sum(1))) == (expected, [1, 1, 1, 0])
    assert_allclose(matrix(encoder.set_params(sparse=True).fit_transform(values)), ones[:3])


def test_similarity_is_the_jaccard_index_of_trigrams():
    def trigrams(text):
        return {f" {text.lower()} "[i : i + 3] for i in range(len(text))}

    encoder = lw.SimilarityEncoder(max_levels=2).fit(
        ["nurse", "Nurse", "nurse", "cook", "cook", "x"]
    )
    new = ["nurce", "COOK", "head cook", "\u65e5", "cococo"]
    expected = [
        [len(trigrams(a) & trigrams(b)) / len(trigrams(a) | trigrams(b)) for b in ("cook", "nurse")]
        for a in new
    ]
    assert_allclose(encoder.transform([*new, None]), [*expected, [0, 0]])


@pytest.mark.parametrize(
    "column",
    [
        ["a; b", "b;b;", None, "c"],
        [["b", "a"], ("b", "b", None), [], {"c"}],
        pa.array([["a", "b"], ["b"], None, ["c "]]),
        pa.array([["z"], ["a", "b"], ["b"], [], ["c"]])[1:],
    ],
)
@pytest.mark.parametrize("sparse", [False, True])
def test_each_item_gets_an_indicator(column, sparse):
    encoder = lw.MultiHotEncoder(sparse=sparse)
    assert matrix(encoder.fit_transform(column)).tolist() == [
        [1, 1, 0],
        [0, 1, 0],
        [0, 0, 0],
        [0, 0, 1],
    ]
    with pytest.warns(lw.UnseenLevelWarning, match=r'"new" \(2 rows\)'):
        assert matrix(encoder.transform(["new;A", "new"])).tolist() == [[1, 0, 0], [0, 0, 0]]


def test_an_item_in_a_list_may_hold_the_separator():
    result = lw.MultiHotEncoder().fit_transform({"t": [["a;b"], ["a"]]})
    assert as_dict(result) == {"t_a": [0, 1], "t_a;b": [1, 0]}
    assert as_dict(lw.TableEncoder().fit_transform({"t": [[1, 2], [2]]})) == {
        "t_1": [1, 0],
        "t_2": [1, 1],
    }


def test_an_items_share_is_of_rows():
    assert lw.MultiHotEncoder(min_count=0.3).fit(["a;b;c;d"] * 10).levels_ == {"x0": list("abcd")}


def test_a_mean_that_is_also_a_levels_digits_does_not_decode_to_it():
    encoder = lw.BinaryEncoder(base=3).fit({"c": list("abc")})
    with quietly():
        decoded = encoder.inverse_transform(encoder.transform({"c": ["b", "new"]}))
    assert as_dict(decoded) == {"c": ["b", None]}
