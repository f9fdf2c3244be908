import unicodedata

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import ALL_METHODS, encoder_for, matrix, quietly

import levelwise as lw
from levelwise.kernels.text import TEXT, WHITESPACE, text_order

words = st.text(st.characters(exclude_categories=["Cs"]), max_size=4) | st.sampled_from(
    ["a", "A", "a "]
)
columns = st.one_of(
    *(
        st.lists(values | st.none(), min_size=1, max_size=25)
        for values in (
            words,
            st.integers(),
            st.integers(-3, 3),
            st.floats(allow_nan=False),
            st.booleans(),
            st.dates(),
        )
    )
)
UNORDERED = [
    m for m in ALL_METHODS if m not in ("ordinal", "thermometer", "polynomial", "difference")
]


def cleaned(value):
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip(WHITESPACE)) or None
    return value


@given(columns, st.sampled_from(["label", "onehot", "dummy", "effect", "helmert", "binary"]))
def test_decoding_undoes_encoding(column, method):
    column = [None if type(v) is int and abs(v) >= 2**63 else v for v in column]
    with quietly():
        encoder = encoder_for(method, columns=["c"])
        encoded = encoder.fit_transform({"c": column, "row": range(len(column))})
    assert encoder.inverse_transform(encoded)["c"].to_pylist() == [cleaned(v) for v in column]


@given(columns, st.sampled_from(UNORDERED), st.sampled_from([None, 2]), st.randoms(), st.data())
def test_neither_row_order_nor_batches_nor_saving_matter(
    tmp_path_factory, column, method, min_count, random, data
):
    y = [random.random() if method in ("target", "auto") else random.randrange(2) for _ in column]
    rows = random.sample(range(len(column)), len(column))
    cut = data.draw(st.integers(1, len(column)))
    path = tmp_path_factory.mktemp("saved") / "encoder.json"
    with quietly():
        whole = encoder_for(method, min_count=min_count).fit({"c": column, "k": [1] * len(y)}, y)
        batched = encoder_for(method, min_count=min_count)
        for part in (rows[:cut], rows[cut:]):
            batched.partial_fit(
                {"c": [column[i] for i in part], "k": [1] * len(part)}, [y[i] for i in part]
            )
        batched.save(path)
        expected = whole.transform({"c": column, "k": [1] * len(y)})
        result = lw.load(path).transform({"c": column, "k": [1] * len(y)})
    assert result.column_names == expected.column_names
    if method != "auto" or whole.state_.inputs["c"] not in ("number", "date"):
        assert_allclose(matrix(result), matrix(expected), atol=1e-9)


@given(st.lists(words, min_size=1, max_size=6), st.text("ab\0\u00e9", max_size=12), st.randoms())
def test_many_texts_sort_by_code_point(pieces, prefix, random):
    rng = np.random.default_rng(random.randrange(2**32))
    stems = ["".join(pieces[i] for i in rng.integers(len(pieces), size=size)) for size in range(8)]
    values = list({prefix, *(f"{prefix}{stems[n % 8]}{n}" for n in range(2100))})
    order = text_order(pa.array(["skipped", *values], TEXT)[1:])
    assert [values[i] for i in order] == sorted(values)
