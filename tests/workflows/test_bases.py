"""`--init auto`: choosing a pretrained model from a mock of the hub, and giving way when there is none."""

import logging
import math
import shutil

import pytest
from huggingface_hub import constants
from toy import make_pairs, reference

import dragoman
from dragoman import DragomanError
from dragoman.core.budget import Budget
from dragoman.data.dataset import Dataset
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.engines.neural.pretrained.catalogue import COMMERCIAL_LICENCES, list_bases
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.engines.registry import KINDS
from dragoman.formats.languages import Direction
from dragoman.runtime.hardware import Hardware
from dragoman.store.manifest import TEXT_VERSION, Run
from dragoman.training.optimizer import Optimizer
from dragoman.workflows.auto import Request, plan_training
from dragoman.workflows.bases import choose_base

OPUS = "Helsinki-NLP/opus-mt-en-de"


@pytest.fixture
def choose(hub, tmp_path, caplog, monkeypatch):
    """Give a function that returns the name of the chosen model, if it translates as `translate` does."""
    caplog.set_level(logging.INFO, "dragoman")
    monkeypatch.setattr("dragoman.engines.neural.pretrained.catalogue._SECONDS_FOR_ANSWER", 1)
    monkeypatch.setattr("dragoman.engines.neural.pretrained.catalogue._SECONDS_FOR_CHUNK", 1)
    run = Run(source="en", target="de", pretokenized=False, text_version=TEXT_VERSION)
    data = Dataset(make_pairs(300), make_pairs(30, seed=1))

    def choose_name(translate=reference, seconds=None):
        if translate:
            monkeypatch.setattr(NeuralTranslator, "translate", lambda self, texts, **_: list(map(translate, texts)))
        plan = TrainingPlan(KINDS["guided"], "auto", seeks_base=True)
        chosen = choose_base(TrainingJob(tmp_path / "m", plan, run, data, Budget(seconds), Hardware(1, "cpu")))
        return chosen and chosen[0]

    return choose_name


def test_the_table_has_opus_mt_first_and_only_commercial_licences():
    def names(code):
        return [base.name.partition("/")[2] for base in list_bases(Direction.parse(code))]

    assert names("en-GB:deu") == ["opus-mt-en-de", "opus-mt-tc-big-en-de", "t5-small", "m2m100_418M"]
    assert "t5-small" not in names("de:en") and not names("src:tgt") and not names("en-US:en-GB")
    assert {base.licence for base in list_bases(Direction("en", "fr"))} <= COMMERCIAL_LICENCES


def test_a_model_that_is_not_offered_or_not_free_gives_way_to_the_next(choose, hub, caplog):
    hub.missing.append("Helsinki-NLP")
    (hub.folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    assert choose() is None
    assert "cc-by-nc-4.0, may not allow commercial use" in caplog.text and "Downloading" not in caplog.text
    shutil.rmtree(constants.HF_HUB_CACHE)
    (hub.folder / "README.md").write_text("---\nlicense: mit\n---\n")
    assert choose() == "google-t5/t5-small"
    assert "Downloading google-t5/t5-small from Hugging Face (0 MB, licence mit)" in caplog.text


@pytest.mark.parametrize("name", ["model.safetensors", "source.spm"])
def test_a_hub_that_hangs_is_asked_only_once(choose, hub, caplog, name):
    hub.hangs_on.append(name)
    assert choose() is None
    assert "does not answer" in caplog.text and "falls back" in caplog.text
    assert all(OPUS in request for request in hub.requests)


def test_a_cached_model_needs_no_network(choose, hub, monkeypatch, caplog):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert choose() is None and "cannot be reached" in caplog.text
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    hub.missing.append("Helsinki-NLP")
    assert choose() == "google-t5/t5-small"
    hub.hangs_on.append("model.safetensors")
    assert choose() == "google-t5/t5-small"


def test_a_model_too_large_for_the_time_or_the_memory_is_not_downloaded(choose, hub, monkeypatch, caplog):
    assert choose(seconds=10) is None and "it would need --minutes 1" in caplog.text
    monkeypatch.setattr("dragoman.workflows.bases.usable_memory", lambda: 1e9)
    assert choose() is None and "GB of memory" in caplog.text
    assert all(request.endswith("model.safetensors") for request in hub.requests)


@pytest.mark.parametrize(
    "translate",
    [
        None,
        str,
        lambda text: reference(text) * 2,
        lambda text: reference("The red car is open by day"),
        lambda text: 1 / 0,
    ],
    ids=["random weights", "copies", "repeats itself", "ignores its source", "crashes"],
)
def test_a_model_that_translates_badly_is_refused(choose, monkeypatch, translate):
    monkeypatch.setattr("dragoman.workflows.bases.list_bases", lambda direction: list_bases(direction)[:1])
    assert choose(translate) is None


def test_a_model_far_behind_a_few_phrases_is_refused(choose, monkeypatch, caplog):
    def translate_a_third(text):
        words = zip(text.split(), reference(text).split(), strict=True)
        return " ".join(source if place % 3 else target for place, (source, target) in enumerate(words))

    monkeypatch.setattr("dragoman.workflows.bases.list_bases", lambda direction: list_bases(direction)[:1])
    assert choose(translate_a_third) is None and "phrases reach" in caplog.text


@pytest.mark.parametrize(
    ("changes", "seeks"),
    [
        ({}, True),
        ({"settings": ["beam", "order", "match_guides"]}, True),
        ({"architecture": "transformer", "init_keyword": "auto"}, True),
        ({"init_keyword": "none"}, False),
        ({"architecture": "transformer"}, False),
        ({"budget": Budget(steps=5)}, False),
        ({"settings": ["width"]}, False),
        ({"settings": ["rnn"]}, False),
        ({"pretokenized": True}, False),
        ({"via": "fr"}, False),
        ({"directions": [Direction("en", "de"), Direction("de", "en")]}, False),
    ],
)
def test_only_the_plain_default_seeks_a_base(tmp_path, monkeypatch, changes, seeks):
    monkeypatch.delenv("DRAGOMAN_INIT")
    request = Request("auto", None, None, [], Budget(600), [Direction("en", "de")], False, None)
    assert plan_training(request._replace(**changes), tmp_path).seeks_base == seeks


def test_the_folder_records_its_base_stands_alone_and_resumes_with_it(hub, corpus, tmp_path, monkeypatch):
    def train(steps, **options):
        settings = {"batch_tokens": 200, "restarts": 0}
        dragoman.train(
            corpus,
            source="en",
            target="de",
            output=tmp_path / "m",
            steps=steps,
            settings=settings,
            mono=mono,
            **options,
        )

    mono = tmp_path / "mono.de"
    mono.write_text("\n".join(target for _, target in make_pairs(30, seed=4)), "utf-8")
    (hub.folder / "README.md").write_text("---\nlicense: [apache-2.0]\n---\n")
    monkeypatch.setattr("dragoman.workflows.bases._require_quality", lambda *_: "it is taken on trust")
    train(2, init="auto")
    shutil.rmtree(constants.HF_HUB_CACHE)
    hub.requests.clear()
    train(3, init="auto")
    facts = dragoman.describe(tmp_path / "m")
    assert facts["base"] == {"name": OPUS, "revision": "1" * 40, "licence": "apache-2.0", "megabytes": 0}
    assert (facts["architecture"], facts["training"]["step"]) == ("guided", 3)
    with pytest.raises(DragomanError, match="differs in: init"):
        train(4, init="none")
    assert not hub.requests


def test_a_base_whose_fine_tuning_diverges_is_used_as_it_was(hub, corpus, tmp_path, monkeypatch, caplog):
    step = Optimizer.step
    monkeypatch.setattr(Optimizer, "step", lambda self, gradients, _, number: step(self, gradients, math.nan, number))
    monkeypatch.setattr("dragoman.workflows.bases._require_quality", lambda *_: "it is taken on trust")
    trained = dragoman.train(corpus, source="en", target="de", output=tmp_path / "m", steps=3, init="auto")
    assert "diverged" in caplog.text
    assert trained.score(["Yes"], ["Ja"]) == pytest.approx(dragoman.load(hub.folder).score(["Yes"], ["Ja"]))
