"""Inline tags go around the words that translate theirs, by the links of a real translator."""

import random

import pytest
from toy import LEXICON, make_pairs, train_phrases, write_languages, write_sides

import dragoman


def translate_html(translator, folder, paragraph):
    (folder / "page.html").write_text(f"<p>{paragraph}</p>", "utf-8")
    return dragoman.translate_file(translator, folder / "page.html").decode()[3:-4]


@pytest.mark.parametrize("formula", ["H<sub>2</sub>O", "m<sup>2</sup>", "C<sub>6</sub>H<sub>12</sub>"])
def test_a_tag_around_a_part_of_a_word_stays_there(any_translator, tmp_path, formula):
    assert f" {formula} " in translate_html(any_translator, tmp_path, f"The {formula} is ready.")


def test_a_drop_cap_stays_on_the_first_letter(phrase_translator, tmp_path):
    assert translate_html(phrase_translator, tmp_path, "Open the <u>d</u>oor.") == "Offen das <u>T</u>ür."


def test_a_word_that_the_target_adds_stays_outside(tmp_path):
    polite = [(f"Choose {word}.", f"Wählen Sie {LEXICON[word]}.") for word in LEXICON]
    polite += [(f"Press {number} OK.", f"Drücken {number} Sie auf OK.") for number in range(30)]
    translator = train_phrases(write_sides(tmp_path / "train", make_pairs(500) + polite), tmp_path / "m", steps=1)
    assert translate_html(translator, tmp_path, "Choose <b>red car</b>.") == "Wählen Sie <b>rot Auto</b>."
    assert translate_html(translator, tmp_path, "Press 3 <b>OK</b>.") == "Drücken 3 Sie auf <b>OK</b>."


def test_tags_find_their_words_in_japanese(tmp_path):
    nouns = {
        "toolbar": "ツールバー",
        "view": "表示",
        "page": "ページ",
        "information": "情報",
        "function": "関数",
        "row": "行",
    }
    verbs = {"Open": "を開きます", "Select": "を選択します", "Delete": "を削除します"}
    rng = random.Random(0)
    draws = [(rng.choice(list(verbs)), rng.sample(list(nouns), rng.randint(1, 3))) for _ in range(500)]
    english = [f"{verb} {' '.join(words)}." for verb, words in draws]
    japanese = [f"{''.join(map(nouns.get, words))}{verbs[verb]}。" for verb, words in draws]
    corpus = write_languages(tmp_path / "train", en=english, ja=japanese)
    translator = dragoman.train(corpus, source="en", target="ja", output=tmp_path / "m", arch="phrase", steps=1)
    for paragraph, expected in [
        ("Select <b>information</b> function.", "<b>情報</b>関数を選択します。"),
        ("Open page <i>toolbar</i>.", "ページ<i>ツールバー</i>を開きます。"),
    ]:
        assert translate_html(translator, tmp_path, paragraph) == expected
