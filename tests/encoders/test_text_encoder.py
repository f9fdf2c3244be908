import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import job_titles, matrix, names, quietly

import levelwise as lw
from levelwise.kernels.text import texts
from levelwise.levels.ngrams import Vocabulary


def runs(text):
    padded = f" {text.lower()} ".encode()
    return [padded[at : at + n] for n in (3, 4) for at in range(len(padded) - n + 1)]


def test_features_are_the_tf_idf_of_the_runs_that_values_share():
    known = ["Head nurse", "nurse", "head cook", "x", "Zoë's cook", "zoë"]
    wanted = [*known, "NURSE cook", "qqq", "y"]
    vocabulary, fitted = Vocabulary.fit(texts(known))
    every = [run for text in known for run in runs(text)]
    shared = sorted({run for run in every if every.count(run) > 1})
    idf = np.array([1 + np.log(7 / (1 + every.count(run))) for run in shared])
    expected = np.array([[runs(text).count(run) for run in shared] for text in wanted]) * idf
    expected /= np.linalg.norm(expected, axis=1, keepdims=True).clip(min=1e-9)
    found = vocabulary.features(texts(wanted)).toarray()
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-12)
    assert_array_equal(fitted.toarray(), found[:6])


def test_a_large_batch_gives_the_features_of_small_ones():
    titles = texts(sorted(set(job_titles(6000)[0])))
    vocabulary, whole = Vocabulary.fit(titles)
    assert whole.nnz > 50_000
    assert_array_equal(vocabulary.features(titles[100:110]).toarray(), whole[100:110].toarray())


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_unseen_titles_borrow_from_their_words(n_classes):
    titles, worth, rng = job_titles(3000)
    y = worth + 0.5 * rng.normal(size=3000)
    y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y
    encoder = lw.TextEncoder(n_components=0)
    train = encoder.fit_transform({"job": titles[:2000]}, y[:2000])
    unseen = 2000 + np.flatnonzero(~np.isin(titles[2000:], titles[:2000]))
    with quietly():
        new = encoder.transform({"job": titles[unseen]})
    assert names(new) == (["job_score"] if n_classes < 3 else [f"job_score_{c}" for c in "012"])
    assert len(unseen) > 300
    assert np.corrcoef(matrix(new)[:, -1], worth[unseen])[0, 1] > 0.9
    assert np.corrcoef(matrix(train)[:, -1], worth[:2000])[0, 1] > 0.9


def test_components_are_those_of_the_singular_value_decomposition():
    titles = sorted(set(job_titles(300)[0]))
    found = matrix(lw.TextEncoder(n_components=3).fit_transform({"job": titles}))
    sizes = np.linalg.svd(Vocabulary.fit(texts(titles))[1].toarray(), compute_uv=False)
    assert_allclose(np.linalg.norm(found, axis=0), sizes[:3], rtol=0.02)


def test_a_file_in_batches_gives_what_memory_does(tmp_path, monkeypatch):
    titles, worth, _ = job_titles(1500)
    table = pa.table({"job": titles, "pay": worth})
    expected = lw.TextEncoder().fit_transform(table, "pay")
    batches = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(400))
    found = lw.TextEncoder().fit_transform(batches, "pay").read_all()
    assert_allclose(matrix(found.select(names(expected))), matrix(expected), atol=1e-3)


def test_a_row_and_a_loaded_encoder_give_the_same_bits(tmp_path):
    titles, worth, _ = job_titles(500)
    encoder = lw.TextEncoder().fit({"job": titles}, worth)
    encoder.save(tmp_path / "jobs.json")
    new = [titles[0], titles[0].upper(), "chief of nothing", "??", None, 17]
    with quietly():
        whole = matrix(encoder.transform({"job": new}))
        assert_array_equal(
            [list(encoder.transform_row({"job": job}).values()) for job in new], whole
        )
        assert_array_equal(matrix(lw.load(tmp_path / "jobs.json").transform({"job": new})), whole)
    assert_array_equal(whole[0], whole[1])
    assert_array_equal(whole[3], whole[4])  # Neither has a known n-gram.


def test_later_targets_do_not_reach_an_earlier_row():
    titles, worth, rng = job_titles(2000)
    y = np.where(np.arange(2000) < 1000, rng.normal(size=2000), 3 * worth)
    encoder = lw.TextEncoder(n_components=0)
    scores = matrix(encoder.fit_transform({"job": titles}, y, time=np.arange(2000)))[:, 0]
    assert abs(np.corrcoef(scores[200:1000], worth[200:1000])[0, 1]) < 0.25
    assert np.corrcoef(scores[1500:], worth[1500:])[0, 1] > 0.7


def test_an_export_names_the_switch_and_works_with_it():
    titles, worth, rng = job_titles(1000)
    worth += rng.normal(size=1000)
    table = pa.table({"job": titles})
    with pytest.raises(lw.ExportError, match=r'"job".*n-grams.*ngrams=False'):
        lw.TableEncoder(model="trees").fit(table, worth).to_sql("t")
    assert "SELECT" in lw.TableEncoder(model="trees", ngrams=False).fit(table, worth).to_sql("t")
    assert "SELECT" in lw.TextEncoder(unknown="nan").fit(table, worth).to_sql("t")


def test_it_needs_a_target_or_components():
    with pytest.raises(lw.ParameterError, match="needs a target"):
        lw.TextEncoder(n_components=0).fit({"job": ["a", "b"]})
