import random
import string

import numpy as np
import pytest
from toy import train_phrases, write_languages

import dragoman
from dragoman.core.cooccurrence import unit_length, vectors_from_meetings
from dragoman.core.ragged import Ragged
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.phrase.expansion.entries import with_guesses
from dragoman.phrase.expansion.guessing import NO_GUESSES, Guesses
from dragoman.phrase.expansion.neighbours import nearest


class World:
    """Two languages that go word for word and share no spelling. Each word has a few that tend to follow it."""

    def __init__(self, size=400):
        self.rng = rng = random.Random(0)
        spell = lambda letters: ["".join(rng.choices(letters, k=7)) for _ in range(size)]  # noqa: E731
        self.english, self.german = spell(string.ascii_lowercase[:13]), spell(string.ascii_lowercase[13:])
        self.followers = [rng.sample(range(size), 6) for _ in range(size)]

    def say(self, count, without=()):
        sentences = []
        while len(sentences) < count:
            words = [self.rng.randrange(len(self.english))]
            for _ in range(self.rng.randint(3, 7)):
                words.append(self.rng.choice(self.followers[words[-1]]))
            sentences += [words] * set(without).isdisjoint(words)
        return [[" ".join(own[word] for word in words) for words in sentences] for own in (self.english, self.german)]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The pairs lack its first 40 words."""
    world, folder = World(), tmp_path_factory.mktemp("world")
    for name, count, without in (("train", 300, range(40)), ("dev", 100, ())):
        english, german = world.say(count, without)
        write_languages(folder / name, en=english, de=german)
    write_languages(folder / "mono", en=world.say(4000)[0], de=world.say(4000)[1])
    world.folder = folder
    world.options = {"dev": folder / "dev", "mono": folder / "mono.de", "source_mono": folder / "mono.en"}
    world.options |= {"pretokenized": True, "steps": 2}
    world.translator = train_phrases(folder / "train", folder / "model", **world.options)
    return world


def right_among_the_lacking(translator, world):
    return sum(map(str.__eq__, translator.translate(world.english[:40]), world.german[:40]))


def entries_of(table):
    sides = table.sources.spell(table.source_nodes(every := np.arange(table.size))), table.targets, table.links(every)
    rest = table.scores[:, :4].tolist(), table.counts.tolist(), table.reordering[table.reordering_rows].tolist()
    return sorted(zip(*(side.to_lists() for side in sides), *rest, strict=True))


def test_words_that_no_pair_has_are_translated_by_their_use_alone(world, tmp_path):
    assert right_among_the_lacking(dragoman.load(world.folder / "model"), world) >= 32
    plain = train_phrases(world.folder / "train", tmp_path / "m", **world.options | {"source_mono": None})
    assert right_among_the_lacking(plain, world) == 0


def test_guesses_have_a_feature_of_their_own_that_tuning_moves(world):
    known, guessed = (world.translator.nbest([world.english[word]], 1)[0][0] for word in (100, 0))
    assert known.features["Expansion0"] == (0, 0)
    assert guessed.features["Expansion0"][0] < 0 and guessed.features["Expansion0"][1] == -1
    state = read_phrase_model(world.folder / "model").state
    assert any(any(weights[-3:-1]) for weights in state.tried)
    total = sum(np.dot(state.weights[name], values) for name, values in guessed.features.items())
    assert total == pytest.approx(guessed.score, abs=1e-3)


def test_an_expanded_model_translates_the_same_as_a_moses_system(world, cli, tmp_path):
    assert cli("export", world.folder / "model", "--format=moses", "-o", tmp_path / "moses").status == 0
    texts = world.say(30)[0]
    assert dragoman.load(tmp_path / "moses" / "moses.ini").translate(texts) == world.translator.translate(texts)


def test_a_hybrid_is_expanded_and_still_tunes_on_folds(world, tmp_path):
    settings = {"class_ngram": "decoder", "sparse_reordering": "decoder", "fold_tuning": True, "folds": 2}
    hybrid = train_phrases(world.folder / "train", tmp_path / "m", settings=settings, **world.options)
    assert right_among_the_lacking(hybrid, world) >= 30


def test_adding_guesses_keeps_every_other_entry(phrase_model):
    tables = read_phrase_model(phrase_model).tables
    before, new = entries_of(tables.table), int(tables.table.sources.words[1:].max()) + 1
    assert entries_of(with_guesses(tables, NO_GUESSES).table) == before
    guesses = Guesses(
        np.array([new, 30 << 32 | new, new << 32 | 30]), np.array([40 << 32 | 41, 42, 43 << 32 | 44]), np.ones(3)
    )
    after = entries_of(with_guesses(tables, guesses).table)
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
    assert outcome.status == 0 and "Expansion found nothing" in outcome.err
    assert "Expansion0" not in read_phrase_model(tmp_path / "m").state.weights


def test_expansion_without_text_is_refused(corpus, tmp_path):
    with pytest.raises(dragoman.DragomanError, match="Add `source_mono`"):
        train_phrases(corpus, tmp_path / "m", settings={"expansion": True})


def test_search_by_bits_finds_the_nearest_by_angle():
    rng = np.random.default_rng(0)
    points = unit_length(rng.standard_normal((3000, 20), np.float32))
    queries = rng.standard_normal((300, 20), np.float32)
    found, exact = nearest(queries, points, 30, 2), np.argsort(-queries @ points.T)[:, :5]
    assert np.mean([np.isin(best, own).mean() for best, own in zip(exact, found, strict=True)]) > 0.98
    assert sorted(nearest(queries, points[:7], 30, 1)[0]) == list(range(7))


def test_things_with_the_same_contexts_get_the_same_vector():
    rng = np.random.default_rng(0)
    contexts = Ragged.from_rows(2 * [rng.integers(0, 200, 20) for _ in range(30)])
    vectors = vectors_from_meetings([(contexts.rows, contexts.values)], 60, 16)
    likeness = vectors[:30] @ vectors[30:].T
    assert np.diag(likeness) == pytest.approx(1, abs=1e-4) and likeness[~np.eye(30, dtype=bool)].max() < 0.9
