import pickle

import numpy as np
import pyarrow as pa
import pytest
from support import matrix, names, quietly

import levelwise as lw


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    metres, shop = rng.normal(size=400), rng.integers(30, size=400)
    return pa.table(
        {
            "metres": metres,
            "feet": metres * 3.28 + rng.normal(size=400) / 10,
            "colour": rng.choice(["red", "green", "blue"], 400, p=[0.6, 0.2, 0.2]),
            "shop": [f"shop {i}" for i in shop],
            "y": metres + shop / 10 + rng.normal(size=400),
        }
    )


def test_no_output_stays_over_the_threshold(table):
    encoder = lw.TableEncoder(max_vif=5)
    encoded = encoder.fit_transform(table, "y")
    assert np.linalg.inv(np.corrcoef(matrix(encoded).T)).diagonal().max() <= 5
    whole = lw.TableEncoder().fit_transform(table, "y")
    assert encoded.equals(whole.select(names(encoded)))
    gone = set(names(whole)) - set(names(encoded))
    assert gone in ({"metres", "colour_red"}, {"feet", "colour_red"})
    assert {(own["action"], own["name"]) for own in encoder.pruning_} == {
        ("dropped", name) for name in gone
    }
    assert encoder.n_features_unpruned_ == whole.num_columns
    assert list(lw.TableEncoder(max_vif=5).fit(table, "y").get_feature_names_out()) == names(
        encoded
    )


@pytest.mark.parametrize(("kept", "other"), [("metres", "feet"), ("feet", "metres")])
def test_keep_decides_which_twin_stays(table, kept, other):
    encoder = lw.TableEncoder(max_vif=5, keep=kept).fit(table, "y")
    assert kept in encoder.get_feature_names_out()
    assert list(encoder.left_out_) == [other]


def test_what_is_kept_over_the_threshold_is_reported(table):
    encoder = lw.TableEncoder(max_vif=5, keep=["metres", "feet"]).fit(table, "y")
    assert {own["name"] for own in encoder.pruning_ if own["action"] == "kept"} == {
        "metres",
        "feet",
    }


def test_a_pruned_encoder_is_saved_and_pickled(table, tmp_path):
    encoder = lw.TableEncoder(max_vif=5, keep="feet").fit(table, "y")
    encoder.save(tmp_path / "pruned.json")
    loaded, new = lw.load(tmp_path / "pruned.json"), table[:5].drop_columns("metres")
    with quietly():
        assert loaded.transform(new).equals(encoder.transform(new))
    assert (loaded.max_vif, loaded.keep, loaded.left_out_) == (5, "feet", encoder.left_out_)
    assert pickle.loads(pickle.dumps(encoder)).pruning_ == encoder.pruning_


def test_a_fit_without_pruning_forgets_the_last_one(table):
    encoder = lw.TableEncoder(max_vif=5).fit(table, "y")
    assert not hasattr(encoder.set_params(max_vif=None).fit(table, "y"), "pruning_")


@pytest.mark.parametrize(
    ("parameters", "call", "message"),
    [
        ({"keep": "feet"}, "fit", "without max_vif"),
        ({"max_vif": 0.5}, "fit", "at least 1"),
        ({"max_vif": 5, "keep": "fete"}, "fit", 'Did you mean "feet"'),
        ({"max_vif": 5}, "partial_fit", "needs all rows"),
    ],
)
def test_a_mistake_leaves_the_encoder_unfitted(table, parameters, call, message):
    encoder = lw.TableEncoder(**parameters)
    with pytest.raises(lw.LevelwiseError, match=message):
        getattr(encoder, call)(table, "y")
    with pytest.raises(lw.NotFittedError):
        encoder.transform(table)
