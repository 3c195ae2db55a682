"""Which learnt pairs advise on a sentence, and which of their words are enforced."""

import numpy as np
import pytest

from dragoman.core.corpus import Unit
from dragoman.formats.languages import Direction
from dragoman.memory.adviser import Adviser, Allowance
from dragoman.memory.index import WORD
from dragoman.memory.learnt import LearntPairs

EN_DE = Direction("en", "de")
KNOWN = {"the": "die", "door": "tür", "is": "ist", "open": "offen", "shut": "zu", "red": "rot", "and": "und"}
PFORTE = "the door is open", "die Pforte ist offen"
USUAL = "the door is red", "die Tür ist rot"


def associate(pairs):
    sides = ([WORD.findall(text.lower()) for text in pair] for pair in pairs)
    return [np.array([[float(KNOWN.get(s) == t) for t in target] for s in source]) for source, target in sides]


def advised_by(*pairs):
    learnt = LearntPairs(None, EN_DE)
    for pair in pairs:
        learnt.add([Unit(*pair)])
    adviser = Adviser(associate, KNOWN.__contains__, EN_DE, Allowance(12))
    adviser.follow(learnt.memories())
    return adviser


@pytest.mark.parametrize(
    ("pairs", "terms"),
    [
        ([PFORTE], ["Pforte"]),
        ([PFORTE, ("the door is shut", "die Luke ist zu")], ["Luke"]),
        ([USUAL, PFORTE], []),
        ([USUAL, PFORTE, ("the door is shut", "die Pforte ist zu")], ["Pforte"]),
        ([PFORTE, USUAL], []),
        ([("the door is open", "die Pforte ist weit offen")], []),
        ([("red and open", "rot sowie offen")], []),
        ([("the gadget is open", "die Sache ist weit offen")], ["Sache"]),
    ],
    ids=["corrected", "anew", "disputed", "twice", "undone", "reworded", "function word", "new word"],
)
def test_only_a_clear_correction_or_a_new_word_is_enforced(pairs, terms):
    (hints,) = advised_by(*pairs).hints(["shut the door and the gadget"])
    assert [hint.target for hint in hints if hint.is_term] == terms


def test_a_pair_is_relevant_for_its_rare_words_and_for_being_recent():
    fillers = [(f"the thing {'x' * number}", "das Ding") for number in range(1, 60)]
    adviser = advised_by(("the valve", "das Ventil"), *fillers, ("a valve", "ein Ventil"), *fillers[:2])
    ranked = sorted(adviser.examples("the valve leaks"), key=lambda example: -example.relevance)
    assert [example.pair[1] for example in ranked[:3]] == ["ein Ventil", "das Ventil", "das Ding"]
    assert adviser.examples("nothing shared") == []


def test_an_imported_corpus_advises_only_on_like_sentences_and_new_words():
    adviser = advised_by()
    learnt = LearntPairs(None, EN_DE)
    fillers = [Unit(f"thing {number}", "Ding") for number in range(2100)]
    learnt.add([Unit(*PFORTE), Unit("the gadget is red and open", "die Sache ist rot und offen"), *fillers])
    adviser.follow(learnt.memories())
    unlike = "shut red door and so on and so forth, my good old friend"
    hints = adviser.hints(["the door is shut", unlike.replace("red ", "").replace("and ", ""), f"gadget, {unlike}"])
    found = [{hint.target for hint in of_sentence} & {"Pforte", "Sache"} for of_sentence in hints]
    assert found == [{"Pforte"}, set(), {"Sache"}]
    assert not any(hint.is_term for of_sentence in hints for hint in of_sentence)
