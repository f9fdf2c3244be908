"""A kind of block that levelwise has never heard of needs only its own class."""

import json
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest
from support import as_dict, matrix, quietly, records

import levelwise as lw
from levelwise.encoders.base import Encoder
from levelwise.kernels.arrays import Floats
from levelwise.state.blocks import Block, Coded, Lookup, base
from levelwise.state.saved.document import checksum

TABLE = pa.table({"x": [1.0, 2.0, 3.0], "y": [10.0, 20.0, 40.0], "c": ["a", "b", "a"]})


@dataclass(frozen=True, eq=False, kw_only=True)
class Powers(Block):
    """Powers of the sum of its columns."""

    tag = "test_powers"

    exponents: Floats

    def code(self, matched):
        total = sum(matched.batch.numbers(column) for column in self.columns)
        return Coded.by_row(total ** self.exponents[:, None])


@dataclass(frozen=True, eq=False, kw_only=True)
class Doubled(Lookup):
    tag = "test_doubled"

    def code(self, matched):
        return Coded.by_row(2 * super().code(matched).values())


class PowersEncoder(Encoder):
    plus: tuple[str, ...] = ()

    method = "test_powers"

    def block(self, context, column, why):
        fields = self.block_fields(column, why) | {"columns": [*self.plus, column]}
        return Powers(**fields, suffixes=["1", "2"], exponents=np.array([1.0, 2.0]))


@pytest.fixture
def encoder():
    return PowersEncoder(["x"]).fit(TABLE.select(["x", "y"]))


@pytest.mark.parametrize(("plus", "sums"), [((), [1, 2, 3]), (("y",), [11, 22, 43])])
def test_it_transforms_serves_rows_saves_and_loads(plus, sums, tmp_path):
    methods = {"x": PowersEncoder(plus=plus), "c": "label"}
    fitted = lw.TableEncoder(methods=methods).fit(TABLE)
    fitted.save(tmp_path / "encoder.json")
    expected = {"x_1": sums, "x_2": [n * n for n in sums], "y": [10, 20, 40], "c": [0, 1, 0]}
    for encoder in (fitted, lw.load(tmp_path / "encoder.json"), pickle.loads(pickle.dumps(fitted))):
        assert as_dict(encoder.transform(TABLE)) == expected
        for _ in ("worked out", "remembered"):
            assert list(map(encoder.transform_row, records(TABLE))) == records(pa.table(expected))
        assert as_dict(encoder.summary())["outputs"] == [2, 1, 1]


def test_what_it_cannot_do_is_refused_by_name(encoder):
    pytest.importorskip("onnx")
    exports = (lambda: encoder.to_sql("t"), lambda: encoder.to_sql(self_test=True), encoder.to_onnx)
    for export in exports:
        with pytest.raises(lw.ExportError, match=r"x.*no translation of its test_powers"):
            export()
    with pytest.raises(lw.DataError, match="cannot be decoded"):
        encoder.inverse_transform(encoder.transform(TABLE))


def test_a_subclass_is_not_exported_as_the_kind_that_it_extends():
    encoder = lw.LabelEncoder().fit(TABLE.select(["c"]))
    state = replace(encoder.state_, blocks=[Doubled(**vars(encoder.state_.blocks[0]))])
    encoder.restore(replace(encoder.fit_result_, state=state))
    with quietly():
        assert matrix(encoder.transform(TABLE)).ravel().tolist() == [0, 2, 0]
    assert encoder.transform_row({"c": "b"}) == {"c": 2}
    with pytest.raises(lw.ExportError, match="no translation"):
        encoder.to_sql("t")


@pytest.mark.parametrize(
    "change", [{"columns": ["z"]}, {"dtype": "object"}, {"exponents": "two"}, {"base": 2}]
)
def test_it_is_checked_when_it_is_loaded(encoder, change, tmp_path):
    path = tmp_path / "encoder.json"
    encoder.save(path)
    document = json.loads(path.read_text())
    document["fit"]["state"]["blocks"][0] |= change
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    with pytest.raises(lw.SavedEncoderError, match="damaged"):
        lw.load(path)


def test_where_it_is_not_defined_the_file_is_not_called_damaged(encoder, tmp_path, monkeypatch):
    encoder.save(tmp_path / "encoder.json")
    monkeypatch.delitem(base.KINDS, "test_powers")
    with pytest.raises(lw.SavedEncoderError, match=r"test_powers.*import the module"):
        lw.load(tmp_path / "encoder.json")


def test_it_cannot_take_the_tag_of_another_kind():
    with pytest.raises(TypeError, match="belongs to Lookup"):
        type("Mine", (Block,), {"tag": "lookup"})
