"""Inline markup: segments have a bounded size, and whatever falls short is reported."""

import random

import pytest
from toy import Mirror, Rewriting

from dragoman.documents.inline import translate_passages
from dragoman.documents.passages import Mark, MarkKind, Passage
from dragoman.documents.projection import Projection


def translate(passage, translator):
    return translate_passages([passage], lambda texts, _: [best for (best,) in translator.nbest(texts, 1)])


def pair(name, *content):
    return [Mark(MarkKind.OPEN, f"<{name}>", name), *content, Mark(MarkKind.CLOSE, f"</{name}>", name)]


def test_an_empty_translation_loses_no_text_and_is_reported():
    passage = Passage(["Mind the ", *pair("b", "gap")])
    omissions = translate(passage, Rewriting(lambda _: ""))
    assert passage.spell() == "Mind the <b>gap</b>"
    assert ["empty" in omission.reason for omission in omissions] == [True]


def test_a_placeholder_that_the_translation_lacks_is_kept_and_reported():
    passage = Passage(["Run ", Mark(MarkKind.WORD, "`ls`"), " now"])
    omissions = translate(passage, Rewriting(lambda _: "Los"))
    assert passage.spell() == "Los `ls`"
    assert ["left out" in omission.reason for omission in omissions] == [True]


def test_tags_that_cross_keep_their_order_and_are_reported():
    bold_start, bold_end = pair("b")
    italic_start, italic_end = pair("i")
    passage = Passage([bold_start, "one ", italic_start, "two", bold_end, " three", italic_end])
    omissions = translate(passage, Rewriting(str.upper))
    assert passage.spell() == "<b>ONE <i>TWO</b> THREE</i>"
    assert ["cross" in omission.reason for omission in omissions] == [True]


@pytest.mark.parametrize(("depth", "omission_count"), [(50, 0), (51, 1)])
def test_tags_that_nest_too_deep_are_reported(depth, omission_count):
    parts = ["red"]
    for level in range(depth):
        parts = pair(f"t{level}", *parts)
    assert len(translate(Passage(["the ", *parts, " car"]), Mirror())) == omission_count


def test_a_huge_passage_is_translated_in_whole_sentences_with_its_tags_in_place():
    sentence = "Press the <b>green</b> button. "
    passage = Passage(part for _ in range(1500) for part in ("Press the ", *pair("b", "green"), " button. "))
    translator = Rewriting(str.upper)
    assert translate(passage, translator) == []
    assert passage.spell() == "PRESS THE <b>GREEN</b> BUTTON. " * 1500
    assert all(len(text) < 500 * len(sentence) and text.endswith("button.") for text in translator.asked)


def test_cutting_a_passage_loses_and_reorders_nothing(monkeypatch):
    monkeypatch.setattr("dragoman.documents.segments.MAX_SEGMENT_CHARACTERS", 20)
    monkeypatch.setattr("dragoman.documents.segments.MAX_SEGMENT_MARKS", 3)
    rng = random.Random(0)
    for _ in range(300):
        texts = ["boat", " ", "Sails. Then ", "a" * 45, "東京。"]
        parts = [
            rng.choice([*texts, Mark(MarkKind.POINT, "|"), Mark(MarkKind.WORD, "#")]) for _ in range(rng.randrange(30))
        ]
        passage = Passage(parts)
        original = passage.spell()
        translator = Rewriting(lambda text: text.replace("a", "A"))
        translate(passage, translator)
        assert passage.spell().replace("|", "").split() == original.replace("|", "").replace("a", "A").split()
        assert [part for part in passage.parts if isinstance(part, Mark) and part.kind is MarkKind.POINT] == [
            part for part in parts if isinstance(part, Mark) and part.kind is MarkKind.POINT
        ]
        assert all(len(text.replace("{x", "").replace("}", "")) <= 20 for text in translator.asked)


def test_a_span_is_projected_onto_the_best_run_of_words():
    rng = random.Random(0)
    for _ in range(300):
        size = rng.randint(2, 9)
        origins = [rng.randrange(size) for _ in range(size)]
        first = rng.choice(origins)
        last = rng.randint(first, size - 1)
        scores = [1 if first <= origin <= last else -0.6 for origin in origins]
        links = [(2 * origin, 2 * origin + 1, 2 * place, 2 * place + 1) for place, origin in enumerate(origins)]
        projection = Projection(" ".join("a" * size), " ".join("b" * size), links)
        ((start, end),) = projection.project_spans([(2 * first, 2 * last + 1)], (0, 2 * size - 1))
        best = max(sum(scores[left:right]) for left in range(size) for right in range(left + 1, size + 1))
        assert sum(scores[start // 2 : end // 2 + 1]) == pytest.approx(best)
