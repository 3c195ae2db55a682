"""Marks that are letters, and words in a script without spaces."""

import random

from inflected import STEMS

from dragoman.memory.index import WORD
from dragoman.text.characters import JOINER, PLACEHOLDERS, normalize
from dragoman.text.tokenizer import detokenize
from dragoman.text.word_boundaries import WordBoundaries


def learn(lines):
    return WordBoundaries.learn(list(lines), joins_characters=True)


def test_a_mark_inside_many_words_is_a_letter_unless_it_sets_off_a_clitic():
    assert learn(STEMS.values()).letters == "+"
    assert learn(word.replace("+", "'") for word in STEMS.values()).letters == "'’"
    assert learn(f"l'{stem} d'{stem} {stem}'s {stem}-{stem} C++ 2+2" for stem in STEMS).letters == ""
    assert learn(STEMS.values()).split("+k+, p+ta") == ["+k+", f"{JOINER},", "p+ta"]


def test_frequent_runs_of_one_script_become_words():
    boundaries = learn(["ファイルを選択します。", "選択したファイル"] * 30)
    words = [word.removeprefix(JOINER) for word in boundaries.split("ファイルを選択します 鯨ファイ")]
    assert words[:4] == ["ファイル", "を", "選択", "します"] and words[4] == "鯨"
    assert boundaries.widen("選択を", WORD.finditer("選択を")) == ["選択", "選択", "を"]
    assert not WordBoundaries.learn(["選択"] * 30, joins_characters=False).spaceless_words


def test_splitting_is_undone():
    rng = random.Random(0)
    boundaries = WordBoundaries(letters="'+", spaceless_words=["東京", "東京都", "京都"])
    pieces = ["k", "+", "'", "\u02bc", "’", " ", " ", "東", "京", "都", "。", ",", "7", PLACEHOLDERS[0]]
    for _ in range(1000):
        text = normalize("".join(rng.choices(pieces, k=9))).strip()
        assert detokenize(boundaries.split(text)) == text
        parts = WORD.findall(text)
        assert all(part in word for part, word in zip(parts, boundaries.widen(text, WORD.finditer(text)), strict=True))
