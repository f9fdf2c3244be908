import json
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import as_dict, matrix, quietly

import levelwise as lw
from levelwise.state.saved import document as saved

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def path(tmp_path):
    lw.TargetEncoder().fit({"c": list("aab")}, [1.5, 2, 4]).save(tmp_path / "encoder.json")
    return tmp_path / "encoder.json"


@pytest.mark.parametrize("version", ["1", "1_defaults"])
def test_an_encoder_of_every_format_version_opens_whole(version, tmp_path):
    """The fixtures are never written again: each holds what its release gave."""
    example = json.loads((FIXTURES / f"format_{version}_rows.json").read_text())
    encoder = lw.load(FIXTURES / f"format_{version}.json")
    encoder.save(tmp_path / "again.json")
    for opened in (encoder, lw.load(tmp_path / "again.json")):
        with quietly():
            result = opened.transform(example["input"])
        assert result.column_names == list(example["output"])
        assert_allclose(matrix(result), np.array(list(example["output"].values()), float).T)
        assert as_dict(opened.describe())["name"] == result.column_names


def test_an_encoder_of_format_1_gains_roles_and_goes_on_learning():
    encoder = lw.load(FIXTURES / "format_1_defaults.json")
    assert as_dict(encoder.summary())["role"] == ["feature"] * 3 + ["identifier", "feature"]
    batch = {"sex": ["Other"], "customer_id": [30], "zip": [10], "name": ["z"], "shop": ["s1"]}
    with quietly():
        encoder.partial_fit(batch, [9900])
    assert encoder.levels_["sex"] == ["Female", "Male", "Other"]


def test_the_file_is_strict_json_that_a_person_can_read(path):
    text = path.read_text()
    assert json.loads(text, parse_constant=pytest.fail)["version"] == saved.VERSION
    assert '"keys": ["a", "b"]' in text


def test_a_file_that_an_editor_saved_again_opens(path):
    expected = lw.load(path).describe()
    path.write_text(
        json.dumps(json.loads(path.read_text()), indent=4),
        "utf-8-sig",
        newline="\r\n",
    )
    assert lw.load(path).describe() == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged: it is not whole JSON"),
        (lambda text: "", "damaged"),
        (lambda text: '{"a":' * 100_000, "damaged"),
        (lambda text: text.replace('["a", "b"]', '["b", "a"]'), "does not match its checksum"),
        (lambda text: text.replace('"version": ', '"version": 9'), "newer levelwise.*Upgrade"),
        (lambda text: '{"a": 1}', "not a saved levelwise encoder"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(path, change, cause):
    path.write_text(change(path.read_text()))
    with pytest.raises(lw.SavedEncoderError, match=cause):
        lw.load(path)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 12)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_a_file_changed_along_with_its_checksum_works_or_is_refused(tmp_path):
    rng = random.Random(0)
    rows = json.loads((FIXTURES / "format_1_rows.json").read_text())["input"]
    text = (FIXTURES / "format_1.json").read_text()
    refused = 0
    for _ in range(150):
        document = json.loads(text)
        node, key = rng.choice(list(places(document)))
        node[key] = rng.choice([None, -1, 0, 10**30, 1.5, "", "os.system", [], [[]], {}, True])
        document["checksum"] = saved.checksum(document)
        (tmp_path / "changed.json").write_text(json.dumps(document))
        try:
            with quietly():
                lw.load(tmp_path / "changed.json").transform(rows)
        except lw.LevelwiseError:
            refused += 1
    assert refused > 75


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before = path.read_bytes()

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        lw.LabelEncoder().fit(["x"]).save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_parameters_survive_so_that_a_loaded_encoder_can_be_fitted_again(tmp_path):
    table = {"n": [1, 2, 2], "c": list("xyz")}
    encoder = lw.TableEncoder(
        order={0: np.array([2, 1])},
        dtype=np.float32,
        methods={"c": lw.ContrastEncoder(coding=np.array([[1], [0.5], [-1]]))},
    )
    expected = encoder.fit_transform(table)
    encoder.save(tmp_path / "encoder.json")
    assert lw.load(tmp_path / "encoder.json").fit_transform(table) == expected
