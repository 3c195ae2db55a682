"""One rule decides which language a code names, for corpora, models and scores alike."""

from itertools import permutations

import pytest
import sacrebleu
from toy import make_pairs

import dragoman
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import (
    Direction,
    base_language,
    closest_language,
    covers_language,
    is_one_language,
    language_distance,
    short_code,
)
from dragoman.metrics.bleu import corpus_scores

SPELLINGS = {
    "en": ["en", "eng", "EN-us", "en_US.UTF-8", "eng_Latn"],
    "de": ["de", "deu", "ger", "de-DE", "de_DE@euro"],
    "zh-Hans": ["zh-Hans", "zh", "zho", "chi", "cmn", "cmn_Hans", "zh-CN", "zh-cmn-Hans", "zh-CHS", "zh-rCN"],
    "zh-Hant": ["zh-Hant", "zh_TW", "cmn_Hant", "zho_Hant", "zh-Hant-TW", "zt", "zh-CHT", "zh-rTW"],
    "pt-BR": ["pt-BR", "pt_br", "pob", "pb"],
    "pt": ["pt", "por", "pt-PT"],
    "nb": ["nb", "no", "nob", "nor", "no-NO"],
    "nn": ["nn", "nno"],
    "fa": ["fa", "fas", "per", "pes", "pes_Arab"],
    "sw": ["sw", "swa", "swh"],
    "ms": ["ms", "msa", "zsm_Latn"],
    "id": ["id", "ind", "in"],
    "ar": ["ar", "ara", "arb"],
    "arz": ["arz", "ar-arz"],
    "yue": ["yue", "zh-yue", "yue_Hant"],
    "sr": ["sr", "srp_Cyrl", "sr_RS"],
    "sr-Latn": ["sr-Latn", "srp_Latn", "sr@latin", "sr_RS@latin", "sr-Latn-RS"],
    "hr": ["hr", "hrv"],
    "tl": ["tl", "fil", "tgl_Latn"],
    "ko": ["ko", "kor", "kor_Hang"],
}


@pytest.mark.parametrize("code", SPELLINGS)
def test_every_spelling_of_a_language_has_one_short_code_that_finds_it(code):
    for spelling in SPELLINGS[code]:
        assert short_code(spelling) == code
        assert closest_language(spelling, SPELLINGS) == code or spelling == "pt-PT"
        assert language_distance(code, spelling) is not None


def test_different_languages_never_match():
    for first, second in permutations(SPELLINGS, 2):
        if first.partition("-")[0] != second.partition("-")[0]:
            assert all(
                language_distance(requested, offered) is None
                for requested in SPELLINGS[first]
                for offered in SPELLINGS[second]
            )


@pytest.mark.parametrize(("requested", "other"), [("zh-Hant", "zh-Hans"), ("sr-Latn", "sr")])
def test_a_script_that_is_asked_for_is_never_replaced_by_another(requested, other):
    for spelling in SPELLINGS[requested]:
        assert closest_language(spelling, SPELLINGS[other]) is None


@pytest.mark.parametrize(
    ("requested", "offered", "best"),
    [
        ("zh", ["zh-TW", "zh-CN"], "zh-CN"),
        ("zh", ["en", "zh-TW"], "zh-TW"),
        ("zh-CN", ["zh-Hant", "zh-TW"], None),
        ("zh-Hant", ["zh", "zh-CN", "zh-HK"], "zh-HK"),
        ("zh-HK", ["zh-TW", "zh", "cmn_Hant"], "cmn_Hant"),
        ("sr-RS", ["sr-Latn-RS"], "sr-Latn-RS"),
        ("pt-BR", ["por", "pob"], "pob"),
        ("pt-BR", ["pt-PT", "por"], "por"),
        ("pt-PT", ["pob"], None),
        ("fa", ["pes_Latn", "prs", "pes"], "pes"),
        ("no", ["nb", "nno", "no"], "no"),
        ("sc", ["src", "tgt"], None),
        ("fr", ["mul", "roa"], None),
    ],
)
def test_the_closest_code_is_chosen(requested, offered, best):
    assert closest_language(requested, offered) == best


def test_groups_and_macrolanguages_cover_their_members():
    assert not any(map(is_one_language, ["mul", "gem", "cpp", "zhx", "ROMANCE", "NORTH_EU"]))
    assert all(
        covers_language(*pair)
        for pair in [("mul", "fr"), ("zho", "zh-TW"), ("zho", "yue"), ("nor", "nn"), ("en", "eng")]
    )
    assert not any(covers_language(*pair) for pair in [("zho", "ja"), ("yue", "zh"), ("nn", "nb"), ("fr", "en")])


def test_labels_that_are_not_codes_stay_as_they_are():
    for label in ["src", "tgt", "ROMANCE", "x y", "", "mul", "old.text"]:
        assert (
            short_code(label) == label
            and language_distance(label, label) == 0
            and base_language(label) == label.lower()
        )


@pytest.mark.parametrize("language", ["zh", "zho", "cmn_Hans", "cmn", "zh-TW"])
def test_bleu_tokenises_chinese_under_any_of_its_codes(language):
    scores = corpus_scores(["门今天开着"], ["门今天开着呢"], base_language(language), pretokenized=False)
    assert "tok:zh" in scores.signature and scores.bleu > 50


@pytest.mark.parametrize("language", ["ja", "yue", "wuu", "lzh", "dz"])
def test_bleu_counts_characters_in_other_scripts_without_spaces(language):
    assert "tok:char" in corpus_scores(["门开着"], ["门开着"], language, pretokenized=False).signature


def test_a_corpus_gives_the_script_that_is_asked_for_or_is_refused(tmp_path):
    def read(texts, target):
        variants = "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in texts.items())
        path = tmp_path / "memory.tmx"
        path.write_text(f'<tmx version="1.4"><header/><body><tu>{variants}</tu></body></tmx>', "utf-8")
        return [target for _, target in read_corpora([path], Direction("en", target), None)[0].pairs]

    assert read({"en": "book", "zh-CN": "书", "zh-TW": "書"}, "zh-Hant") == ["書"]
    assert read({"en": "book", "zh-TW": "書", "zh-CN": "书"}, "zh") == ["书"]
    with pytest.raises(dragoman.DragomanError, match="Languages found: en, zh-CN"):
        read({"en": "book", "zh-CN": "书"}, "zh-Hant")


def test_a_bare_language_does_not_mix_the_scripts_of_a_memory(tmp_path):
    def read(*units):
        variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
        body = "".join(f"<tu>{variant('en', 'book')}{variant(*unit)}</tu>" for unit in units)
        path = tmp_path / "memory.tmx"
        path.write_text(f'<tmx version="1.4"><header/><body>{body}</body></tmx>', "utf-8")
        return [target for _, target in read_corpora([path], Direction("en", "zh"), None)[0].pairs]

    assert read(("zh-TW", "書"), ("zh-CN", "书"), ("zh", "书本")) == ["书", "书本"]
    assert read(("zh-TW", "書"), ("zh-HK", "書本")) == ["書", "書本"]


def test_scores_taken_in_chunks_are_those_of_sacrebleu():
    references = [target for _, target in make_pairs(250)]
    translations = [text.replace("ist", "war") for text in references]
    scores = corpus_scores(translations, references, "de", pretokenized=False)
    assert scores.bleu == sacrebleu.corpus_bleu(translations, [references]).score < 100
    assert scores.chrf == sacrebleu.corpus_chrf(translations, [references]).score < 100
