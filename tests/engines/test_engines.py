"""A new kind of model is one file: this one registers an engine, and every command then works with it."""

import json
from collections import Counter, defaultdict

import pytest
from serving import serving
from toy import reference

import dragoman
from dragoman.core.translator import Translation, Translator
from dragoman.data.settings import CleaningSettings
from dragoman.engines.base import Engine, LoadOptions, ModelKind, TrainingSpec
from dragoman.engines.registry import KINDS
from dragoman.loading.model_pool import Aids, load_all
from dragoman.runtime.hardware import Hardware
from dragoman.store.layout import MANIFEST
from dragoman.store.manifest import Header, write_json
from dragoman.text.glossary import Glossary
from dragoman.translators.memory import WithMemory
from dragoman.translators.segments import SearchRequest, Segment


class LookupSettings(CleaningSettings):
    min_count: int = 1


class LookupTranslator(Translator):
    def __init__(self, run, table):
        self.source = run.source
        self.target = run.target
        self.pretokenized = run.pretokenized
        self.table = table

    def nbest(self, texts, n, **options):
        return [[Translation(" ".join(self.table.get(word, word) for word in text.split()), 0, 0)] for text in texts]

    def score(self, sources, targets):
        return [0.0 for _ in sources]


class LookupEngine(Engine):
    """Translates each word as the one that most often stood at its place in the target."""

    def training_spec(self, plan):
        return TrainingSpec(LookupSettings)

    def train(self, job):
        counts = defaultdict(Counter)
        for source, target in job.data.training:
            for word, translation in zip(source.split(), target.split(), strict=True):
                counts[word][translation] += 1
        min_count = job.run.settings(LookupSettings).min_count
        table = {word: max(seen, key=seen.get) for word, seen in counts.items() if seen.total() >= min_count}
        write_json(job.folder / MANIFEST, Header(architecture="lookup", run=job.run))
        (job.folder / "table.json").write_text(json.dumps(table))

    def load(self, model, options):
        return LookupTranslator(model.run, json.loads((model.path / "table.json").read_text()))

    def describe(self, model):
        return {"architecture": "lookup", "words": len(self.load(model, None).table)}


@pytest.fixture
def lookup_model(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "lookup", ModelKind("lookup", "a table of words", LookupEngine()))
    outcome = cli("train", corpus, "--from=en", "--to=de", "--arch=lookup", "--set=min_count=2", "-o", tmp_path / "m")
    assert outcome.status == 0, outcome.err
    return tmp_path / "m"


def test_a_registered_engine_is_trained_loaded_described_and_served(cli, lookup_model, tmp_path):
    text = "door is open"
    expected = "Tür ist offen"
    assert dragoman.load(lookup_model).translate([text]) == [expected]
    assert json.loads(cli("info", lookup_model, "--json").out)["words"] > 40
    (tmp_path / "page.html").write_text(f"<p>{text}</p>")
    assert cli("translate", lookup_model, tmp_path / "page.html").out == f"<p>{expected}</p>"
    with serving(*load_all([lookup_model], (), Aids([], [], None), LoadOptions(Hardware(1)))) as client:
        answer = client.post("/translate", json={"q": text, "source": "en", "target": "de"})
    assert answer.json()["translatedText"] == expected


@pytest.mark.parametrize("command", ["export {} --format moses", "tokenize {} {}", "tune {} {}", "rescore {} {} {}"])
def test_what_an_engine_leaves_out_is_refused_by_its_name(cli, lookup_model, corpus, command):
    outcome = cli(*command.format(lookup_model, f"{corpus}.en", f"{corpus}.en").split())
    assert outcome.status == 2 and "a table of words" in outcome.err


def test_each_segment_may_bring_its_own_glossary(any_translator):
    text = "The red car is closed."
    segments = [Segment(text, Glossary([("car", term)]) if term else None) for term in ("Kuchen", None, "Teller")]
    engine = any_translator.inner if isinstance(any_translator, WithMemory) else any_translator
    lists = engine.translate_segments(segments, SearchRequest())
    assert [best.text for (best,) in lists] == [
        reference(text).replace("Auto", term) for term in ("Kuchen", "Auto", "Teller")
    ]
    assert any_translator.translate([text]) == [reference(text)]
