"""The joint score where it settles its terms on a sample, and refines them by passes."""

import numpy as np
import pyarrow as pa
import pytest

import levelwise as lw
from levelwise.encoders.supervised import sample

N_ROWS = 12_000


def crossed(n_rows, seed, signal=1.0):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(2, 400))
    shop, x = rng.integers(400, size=n_rows), rng.normal(size=n_rows)
    item = (shop + rng.integers(60, size=n_rows)) % 400
    y = signal * (effects[0, shop] + effects[1, item] + x) / 2 + rng.normal(size=n_rows)
    return pa.table({"shop": shop.astype(str), "item": item.astype(str), "x": x, "y": y})


@pytest.fixture
def sampled(monkeypatch):
    return lambda: monkeypatch.setattr(sample, "MOST_ROWS", N_ROWS // 4)


@pytest.mark.parametrize("classes", [False, True])
def test_its_loss_is_within_a_percent_of_the_fit_on_all_rows(sampled, classes):
    training, new = crossed(N_ROWS, 0), crossed(N_ROWS, 1)
    y, truth = (own["y"].to_numpy() for own in (training, new))

    def loss():
        encoder = lw.TableEncoder(joint=True).fit(training.drop("y"), y > 0 if classes else y)
        score = encoder.transform(new)["joint_score"].to_numpy()
        if classes:
            return np.logaddexp(0, np.where(truth > 0, -score, score)).mean()
        return ((score - truth) ** 2).mean()

    exact = loss()
    sampled()
    assert loss() < 1.01 * exact


@pytest.mark.parametrize("time", [None, "at"])
def test_a_stream_gives_the_result_of_memory(sampled, time):
    sampled()
    table = crossed(N_ROWS, 0).append_column("at", pa.array(np.arange(N_ROWS) // 7))
    encoder = lw.TableEncoder(joint=True, time=time)
    expected = encoder.fit_transform(table, "y")["joint_score"]
    # As a file's are, each batch's text is coded with the narrowest indexes that will do.
    narrow = table.schema.set(0, pa.field("shop", pa.dictionary(pa.int8(), pa.string())))
    batches = (batch.cast(narrow) for batch in table.to_batches(120))
    streamed = encoder.fit_transform(pa.RecordBatchReader.from_batches(narrow, batches), "y")
    np.testing.assert_allclose(streamed.read_all()["joint_score"], expected, atol=1e-3)


def test_a_training_rows_score_knows_nothing_of_its_target(sampled):
    sampled()
    noise = crossed(N_ROWS, 0, signal=0)
    score = lw.TableEncoder(joint=True).fit_transform(noise, "y")["joint_score"]
    assert abs(np.corrcoef(score, noise["y"])[0, 1]) < 4 / np.sqrt(N_ROWS)
