"""Awkward text, through a trained model."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from toy import CARRIED, make_pairs, reference

import dragoman
from dragoman.engines.neural.sessions.scorers import _batch_by_length
from dragoman.text.characters import PLACEHOLDERS


def test_the_model_has_learnt_the_language(any_translator):
    sources, references = zip(*make_pairs(200, seed=1), strict=True)
    assert sum(map(str.__eq__, any_translator.translate(sources), references)) >= 180


def test_every_sentence_of_a_line_is_translated(any_translator):
    assert any_translator.translate(["The shop is closed. Come back at 9. Bring 2 bags."]) == [
        "Das Laden ist zu. Komm retour um 9. Hol 2 Taschen."
    ]


def test_lines_without_words_are_left_as_they_are(cli, any_model, tmp_path):
    (tmp_path / "text").write_text("Good morning.\n\n \n-\nGood night.\n")
    assert cli("translate", any_model, tmp_path / "text").out == "Gut Morgen.\n\n \n-\nGut Nacht.\n"


def test_numbers_and_unseen_scripts_alone_are_copied(any_translator):
    texts = ["305", "8830-1172-0046", "Ωμέγα 東京", "=" * 20_000]
    assert any_translator.translate(texts) == texts


@pytest.mark.parametrize("engine", ["translator", "weak_translator", "phrase_translator"])
@pytest.mark.parametrize(("text", "spans"), CARRIED)
def test_spans_come_through_once_and_unaltered(request, engine, text, spans):
    (translation,) = request.getfixturevalue(engine).translate([text])
    assert [translation.count(span) for span in spans] == [1] * len(spans)
    assert translation != text
    assert not re.search("unk|[\ufdd0-\ufdef\ufffd⁇]", translation)


def test_spans_land_in_their_places(any_translator):
    assert any_translator.translate(["Pay 417 euros by day 28.", "You have %d files in {folder}."]) == [
        "Zahl 417 Euro bis Tag 28.",
        "Du hast %d Dateien im {folder}.",
    ]


def test_capitals_give_the_same_words_in_capitals(any_translator):
    assert any_translator.translate(["The door is open", "THE DOOR IS OPEN"]) == [
        "Das Tür ist offen",
        "DAS TÜR IST OFFEN",
    ]


@pytest.mark.parametrize("beam", [1, 20])
def test_a_weak_model_neither_stutters_nor_falls_silent(weak_translator, beam):
    sources = ["saved", *(source for source, _ in make_pairs(40, seed=2))]
    for translation in weak_translator.translate(sources, beam=beam):
        assert translation.strip()
        assert not re.search(r"(?<!\S)(\S+(?: \S+)*) \1(?!\S)", translation)


def test_a_very_long_line_is_translated_in_pieces(any_translator):
    text = " ".join(f"red car {number}" for number in range(300))
    numbers = list(map(int, re.findall(r"\d+", any_translator.translate([text])[0])))
    assert sorted(numbers) == list(range(300))
    # The pieces keep their order. Within one, the order is the model's to choose.
    assert all(abs(number - place) < len(PLACEHOLDERS) for place, number in enumerate(numbers))
    (translation,) = any_translator.translate(["red car " * 2000])
    assert 2000 <= len(translation.split()) <= 3 * 4000  # search allows a piece twice its length, and a little
    assert translation.count("Auto") >= 500


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_a_batch_equals_its_sentences_one_by_one(model, precision):
    texts = ["Yes.", "the shop is closed " * 10, *(source for source, _ in make_pairs(20, seed=3))]
    translator = dragoman.load(model, precision=precision, device="cpu", threads=1)
    together = translator.nbest(texts, 2)
    assert together == [translator.nbest([text], 2)[0] for text in texts]
    assert together == dragoman.load(model, precision=precision, device="cpu", batch_size=3, threads=3).nbest(texts, 2)
    assert together[0][0].text == reference("Yes.")


def test_a_batch_of_a_phrase_based_model_equals_its_sentences_one_by_one(phrase_model, phrase_translator):
    texts = ["Yes.", "the shop is closed " * 10, *(source for source, _ in make_pairs(20, seed=3))]
    together = dragoman.load(phrase_model, batch_size=7, threads=3).nbest(texts, 4)
    assert together == [phrase_translator.nbest([text], 4)[0] for text in texts]


def test_long_sentences_go_in_smaller_batches_and_none_is_lost():
    sources = [(length,) * length for length in range(200, 0, -1)]
    batches = [[sources[index] for index in batch] for batch in _batch_by_length(sources, 8)]
    assert [source for batch in batches for source in batch] == sources
    assert max(len(batch) * len(batch[0]) for batch in batches) <= 8 * 32
    assert max(map(len, batches)) == 8


def test_threads_may_share_a_translator(any_model):
    translator = dragoman.load(any_model, batch_size=4, threads=2)
    texts = [source for source, _ in make_pairs(60, seed=4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(translator.translate, [texts] * 8)) == [translator.translate(texts)] * 8


def test_progress_is_told_up_to_the_whole_and_an_error_in_it_ends_the_work(any_model):
    translator = dragoman.load(any_model, batch_size=2, threads=2)
    texts = [source for source, _ in make_pairs(40, seed=5)]
    shares = []
    expected = translator.translate(texts, progress=shares.append)
    assert 0 < min(shares) < 0.2 < max(shares) == 1

    def fail(share):
        shares.append(share)
        raise KeyboardInterrupt

    shares.clear()
    with pytest.raises(KeyboardInterrupt):
        translator.translate(texts, progress=fail)
    assert len(shares) <= 3
    assert translator.translate(texts) == expected


def test_an_nbest_list_is_distinct_ordered_and_scored_as_given_pairs_are(translator):
    source = "The red car is ready."
    (candidates,) = translator.nbest([source], 4)
    assert len({candidate.text for candidate in candidates}) == 4
    assert candidates == sorted(candidates, key=lambda candidate: -candidate.score)
    right, wrong = translator.score([source] * 2, [reference(source), "Gut Nacht."])
    assert candidates[0].log_probability == pytest.approx(right, abs=1e-4)
    assert wrong < right < 0


def test_a_bare_string_is_not_taken_for_a_list_of_letters(any_translator):
    with pytest.raises(TypeError, match="list"):
        any_translator.translate("Yes.")
