"""Phrase table expansion: translations for OOV phrases, induced from monolingual text."""

import random
import string

import numpy as np
import pytest
from toy import train_phrases, write_languages

import dragoman
from dragoman.core.cooccurrence import cooccurrence_vectors, l2_normalize
from dragoman.core.ragged import Ragged
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.phrase.expansion.entries import with_induced_pairs
from dragoman.phrase.expansion.induction import NO_INDUCED_PAIRS, InducedPairs
from dragoman.phrase.expansion.neighbours import nearest_neighbours


class World:
    """Two languages that go word for word and share no spelling. Each word has a few that tend to follow it."""

    def __init__(self, size=400):
        self.rng = random.Random(0)
        self.english = ["".join(self.rng.choices(string.ascii_lowercase[:13], k=7)) for _ in range(size)]
        self.german = ["".join(self.rng.choices(string.ascii_lowercase[13:], k=7)) for _ in range(size)]
        self.followers = [self.rng.sample(range(size), 6) for _ in range(size)]

    def sample(self, count, without=()):
        """Return `count` English sentences and their German translations."""
        sentences = []
        while len(sentences) < count:
            words = [self.rng.randrange(len(self.english))]
            for _ in range(self.rng.randint(3, 7)):
                words.append(self.rng.choice(self.followers[words[-1]]))
            if set(without).isdisjoint(words):
                sentences.append(words)
        english = [" ".join(self.english[word] for word in words) for words in sentences]
        german = [" ".join(self.german[word] for word in words) for words in sentences]
        return english, german


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A `World` with an expanded model, for which its first 40 words are OOV."""
    world = World()
    folder = tmp_path_factory.mktemp("world")
    for name, count, without in (("train", 300, range(40)), ("dev", 100, ())):
        english, german = world.sample(count, without)
        write_languages(folder / name, en=english, de=german)
    write_languages(folder / "mono", en=world.sample(4000)[0], de=world.sample(4000)[1])
    world.folder = folder
    world.options = {"dev": folder / "dev", "mono": folder / "mono.de", "source_mono": folder / "mono.en"}
    world.options |= {"pretokenized": True, "steps": 2}
    world.translator = train_phrases(folder / "train", folder / "model", **world.options)
    return world


def count_correct_oovs(translator, world):
    translations = translator.translate(world.english[:40])
    return sum(translation == word for translation, word in zip(translations, world.german[:40], strict=True))


def entries_of(table):
    entries = np.arange(table.size)
    columns = (
        table.sources.sequences(table.source_nodes(entries)).to_lists(),
        table.targets.to_lists(),
        table.links(entries).to_lists(),
        table.scores[:, :4].tolist(),
        table.counts.tolist(),
        table.reordering[table.reordering_rows].tolist(),
    )
    return sorted(zip(*columns, strict=True))


def test_oov_words_are_translated_by_their_contexts_alone(world, tmp_path):
    assert count_correct_oovs(dragoman.load(world.folder / "model"), world) >= 32
    plain = train_phrases(world.folder / "train", tmp_path / "m", **world.options | {"source_mono": None})
    assert count_correct_oovs(plain, world) == 0


def test_induced_pairs_have_a_feature_of_their_own_that_tuning_moves(world):
    extracted = world.translator.nbest([world.english[100]], 1)[0][0]
    induced = world.translator.nbest([world.english[0]], 1)[0][0]
    assert extracted.features["Expansion0"] == (0, 0)
    assert induced.features["Expansion0"][0] < 0
    assert induced.features["Expansion0"][1] == -1
    state = read_phrase_model(world.folder / "model").state
    assert any(any(weights[-3:-1]) for weights in state.tried)
    total = sum(np.dot(state.weights[name], values) for name, values in induced.features.items())
    assert total == pytest.approx(induced.score, abs=1e-3)


def test_an_expanded_model_translates_the_same_as_a_moses_system(world, cli, tmp_path):
    assert cli("export", world.folder / "model", "--format=moses", "-o", tmp_path / "moses").status == 0
    texts = world.sample(30)[0]
    assert dragoman.load(tmp_path / "moses" / "moses.ini").translate(texts) == world.translator.translate(texts)


def test_a_hybrid_is_expanded_and_still_tunes_on_folds(world, tmp_path):
    settings = {"class_ngram": "decoder", "sparse_reordering": "decoder", "fold_tuning": True, "folds": 2}
    hybrid = train_phrases(world.folder / "train", tmp_path / "m", settings=settings, **world.options)
    assert count_correct_oovs(hybrid, world) >= 30


def test_adding_induced_pairs_keeps_every_other_entry(phrase_model):
    tables = read_phrase_model(phrase_model).tables
    before = entries_of(tables.table)
    new = int(tables.table.sources.words[1:].max()) + 1
    assert entries_of(with_induced_pairs(tables, NO_INDUCED_PAIRS).table) == before
    induced = InducedPairs(
        sources=np.array([new, 30 << 32 | new, new << 32 | 30]),
        targets=np.array([40 << 32 | 41, 42, 43 << 32 | 44]),
        probabilities=np.ones(3),
    )
    after = entries_of(with_induced_pairs(tables, induced).table)
    assert [entry for entry in after if new not in entry[0]] == before
    assert [entry[:3] for entry in after if new in entry[0]] == [
        ([30, new], [42], [[0, 0], [1, 0]]),
        ([new], [40, 41], [[0, 0], [0, 1]]),
        ([new, 30], [43, 44], [[0, 0], [1, 1]]),
    ]


@pytest.mark.parametrize("text", ["The door is open.", "Quux", "12 34"])
def test_with_too_little_to_learn_from_the_table_stays_as_it_is(corpus, cli, tmp_path, text):
    (tmp_path / "mono.en").write_text(text)
    flags = "--from=en", "--to=de", "--arch=phrase", "--source-mono", tmp_path / "mono.en"
    outcome = cli("train", corpus, *flags, "-o", tmp_path / "m")
    assert outcome.status == 0
    assert "Expansion found nothing" in outcome.err
    assert "Expansion0" not in read_phrase_model(tmp_path / "m").state.weights


def test_expansion_without_text_is_refused(corpus, tmp_path):
    with pytest.raises(dragoman.DragomanError, match="Add `source_mono`"):
        train_phrases(corpus, tmp_path / "m", settings={"expansion": True})


def test_lsh_finds_the_nearest_neighbours_by_cosine():
    rng = np.random.default_rng(0)
    points = l2_normalize(rng.standard_normal((3000, 20), np.float32))
    queries = rng.standard_normal((300, 20), np.float32)
    approximate = nearest_neighbours(queries, points, 30, 2)
    exact = np.argsort(-queries @ points.T)[:, :5]
    assert np.mean([np.isin(best, retrieved).mean() for best, retrieved in zip(exact, approximate, strict=True)]) > 0.98
    assert sorted(nearest_neighbours(queries, points[:7], 30, 1)[0]) == list(range(7))


def test_things_with_the_same_contexts_get_the_same_vector():
    rng = np.random.default_rng(0)
    contexts = Ragged.from_rows(2 * [rng.integers(0, 200, 20) for _ in range(30)])
    vectors = cooccurrence_vectors([(contexts.rows, contexts.values)], 60, 16)
    similarities = vectors[:30] @ vectors[30:].T
    assert np.diag(similarities) == pytest.approx(1, abs=1e-4)
    assert similarities[~np.eye(30, dtype=bool)].max() < 0.9
