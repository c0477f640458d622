import json
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings

from langgraph_bandit.errors import EncoderUnavailable, InvalidInput, InvalidSettings
from langgraph_bandit.features import Featurizer
from langgraph_bandit.features.featurizer import MAX_CHARACTERS
from langgraph_bandit.features.model_files import locate


class Lookup(Embeddings):
    def __init__(self, vectors, model=None):
        self.vectors, self.model = vectors, model

    def embed_query(self, text):
        return self.vectors[text]

    def embed_documents(self, texts):
        return [self.vectors[text] for text in texts]


@pytest.fixture
def model_folder(tmp_path):
    files = locate(None)
    (tmp_path / "model.onnx").write_bytes(files.graph.read_bytes())
    (tmp_path / "tokenizer.json").write_bytes(files.tokenizer.read_bytes())
    return tmp_path


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", f"from langgraph_bandit.features import Featurizer\n{code}"],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def test_the_default_encoder_knows_meaning_without_shared_words():
    task, billing, tech = Featurizer().embed(
        ["I want my money back", "Invoices, refunds and payments", "Bugs, logins and outages"]
    )
    assert task @ billing > task @ tech + 0.15


def test_hashing_matches_forms_of_a_word():
    task, billing, tech = Featurizer("hashing").embed(
        ["REFUND this invoice", "Invoices and refunds", "Bugs and outages"]
    )
    assert task @ billing > task @ tech + 0.3


@pytest.mark.parametrize("encoder", [None, "hashing", DeterministicFakeEmbedding(size=1536)])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(text=st.text(st.characters(exclude_categories=()), max_size=60))
def test_any_text_gives_a_unit_vector_or_zeros_that_the_log_stores_exactly(encoder, text):
    featurizer = Featurizer(encoder)
    features = featurizer.features(text)
    assert (features.shape, features.dtype) == ((featurizer.size,), np.float32)
    assert np.linalg.norm(features) == pytest.approx(1 if text.strip() else 0, abs=2e-3)
    assert np.array_equal(features, features.astype(np.float16))


@pytest.mark.parametrize("encoder", [None, "hashing"])
def test_a_huge_text_is_read_from_its_first_visible_part(encoder):
    featurizer, text = Featurizer(encoder), "refund \ud800 me " * 500_000
    expected = featurizer.features(text[:MAX_CHARACTERS])
    assert expected.any()
    assert np.array_equal(featurizer.features(" " * 10_000 + text), expected)


def test_a_text_has_the_same_vector_alone_and_among_others():
    featurizer = Featurizer()
    together = featurizer.embed(["refund me", "", "a much longer text about other matters " * 9])
    assert np.array_equal(together[0], featurizer.embed(["refund me"])[0])
    assert not together[1].any()


def test_embeddings_see_only_the_users_own_texts():
    featurizer = Featurizer(Lookup({" a task\n": [3.0, 4.0]}))
    assert featurizer.features(" a task\n")[:2] == pytest.approx([0.6, 0.8], abs=1e-3)
    assert not featurizer.features(None).any()
    assert featurizer.embed([]).shape == (0, 2)


def test_wide_embeddings_are_reduced_and_keep_their_angles():
    a, b = np.random.default_rng(0).normal(size=(2, 3072))
    vectors = Featurizer(Lookup({"a": a, "b": b, "mix": a + b})).embed(["a", "b", "mix"])
    assert vectors.shape == (3, 512)
    assert vectors[1:] @ vectors[0] == pytest.approx([0, 0.707], abs=0.1)


def test_the_id_tells_models_and_widths_apart():
    def id_of(model, width):
        featurizer = Featurizer(Lookup({"a": [1.0] * width}, model))
        featurizer.load("a")
        return featurizer.id

    assert len({id_of("small", 2), id_of("small", 2), id_of("large", 2), id_of("small", 3)}) == 3


@pytest.mark.parametrize("bad", [[float("nan"), 1.0], [float("inf"), 1.0], [1.0], None])
def test_a_broken_vector_raises(bad):
    featurizer = Featurizer(Lookup({"good": [1.0, 0.0], "bad": bad}))
    featurizer.load("good")
    with pytest.raises(ValueError, match="The encoder gave"):
        featurizer.features("bad")


@pytest.mark.parametrize("setting", [str, Path])
def test_a_copy_in_a_folder_is_the_same_encoder(model_folder, setting):
    copy, default = Featurizer(setting(model_folder)), Featurizer("all-MiniLM-L6-v2")
    assert copy.id == default.id == Featurizer().id
    assert np.array_equal(copy.features("hello there"), default.features("hello there"))


def test_a_models_own_pooling_is_used(model_folder):
    (model_folder / "1_Pooling").mkdir()
    (model_folder / "1_Pooling/config.json").write_text(
        json.dumps({"pooling_mode_cls_token": True})
    )
    first_token, mean = Featurizer(model_folder), Featurizer()
    assert first_token.id != mean.id
    assert first_token.features("hello there") @ mean.features("hello there") < 0.9


def test_routers_share_one_loaded_model(monkeypatch):
    Featurizer().load()
    monkeypatch.delattr("onnxruntime.InferenceSession")
    assert Featurizer().features("hello").any()


def test_a_cached_model_gives_the_same_features_offline_in_another_process():
    code = (
        "print([Featurizer(e).features('hi you', {'a': 'b'}).tolist() for e in (None, 'hashing')])"
    )
    here = [Featurizer(e).features("hi you", {"a": "b"}).tolist() for e in (None, "hashing")]
    assert json.loads(run_python(code, HF_HUB_OFFLINE="1").stdout) == here


def test_a_model_that_cannot_be_fetched_names_the_ways_out(tmp_path):
    failed = run_python("Featurizer().load()", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    message = failed.stderr.splitlines()[-1]
    for part in ("EncoderUnavailable", "all-MiniLM-L6-v2", "folder", "Embeddings", '"hashing"'):
        assert part in message


def test_a_failed_load_names_the_cause_and_can_be_repeated(model_folder):
    tokenizer = model_folder / "tokenizer.json"
    aside = tokenizer.rename(model_folder / "aside")
    featurizer = Featurizer(model_folder)
    with pytest.raises(EncoderUnavailable, match=r"has no tokenizer\.json"):
        featurizer.load()
    aside.rename(tokenizer)
    assert featurizer.text_size == 384


def test_a_missing_folder_or_damaged_model_is_unavailable(model_folder):
    with pytest.raises(EncoderUnavailable, match="there is no folder"):
        Featurizer(str(model_folder / "missing")).load()
    (model_folder / "model.onnx").write_bytes(b"half a download")
    with pytest.raises(EncoderUnavailable, match="hashing"):
        Featurizer(model_folder).load()


@pytest.mark.parametrize("setting", [7, "", len, DeterministicFakeEmbedding])
def test_a_wrong_setting_is_refused_when_built(setting):
    with pytest.raises(InvalidSettings, match="encoder= takes"):
        Featurizer(setting)


def test_a_text_of_the_wrong_type_is_refused():
    with pytest.raises(InvalidInput, match="not bytes"):
        Featurizer("hashing").features(b"hello")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_worker_uses_the_model_that_its_parent_loaded():
    featurizer = Featurizer()
    expected = featurizer.features("hello there")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(not np.array_equal(featurizer.features("hello there"), expected)),
        daemon=True,
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0
