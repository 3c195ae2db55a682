"""ISO 9, Devanagari as Gujarati, and both as parts of a model."""

import gzip
import random
import unicodedata

import pytest
from toy import make_pairs, train_tiny, write_languages

import dragoman
from dragoman.formats.languages import Direction
from dragoman.text.bpe_pipeline import BpePipeline, PipelineSettings
from dragoman.text.rules import TextRules
from dragoman.text.subwords.bpe import END
from dragoman.text.subwords.transliteration import GUJARATI, ISO9, SCHEMES

MARKED = "क्\u200dष और क्\u200cष, पढ़ना ज़रूरी है। हँसी ऩ"
AS_DEVANAGARI = str.maketrans("abcdefghijklmnopqrstuvwxyzäü", "कखगघचछजझटठडढणतथदधनपफबभमयरलवश")


def test_known_spellings():
    assert ISO9.apply("Съешь же ещё этих мягких французских булок") == "Sʺešʹ že eŝë ètih mâgkih francuzskih bulok"
    assert ISO9.apply("Юля любит Windows") == "Ûlâ lûbit ⟨Windows⟩"
    assert GUJARATI.apply("भारत और गुजरात।") == "ભારત ઔર ગુજરાત।"


def test_each_devanagari_letter_becomes_the_gujarati_one_of_its_name():
    letters = [letter for letter in map(chr, range(0x0900, 0x0980)) if GUJARATI.spell(letter) != letter]
    assert len(letters) > 80
    for letter in letters:
        assert unicodedata.name(letter).split()[-1] == unicodedata.name(GUJARATI.spell(letter)).split()[-1]


@pytest.mark.parametrize("name", SCHEMES)
def test_any_text_comes_back(name):
    rng, alphabet = random.Random(0), "ъьЪЬаеэёщЩabeèëŝwʺʹ\u0331\u0301\u0300⟨⟩ \u200c\u200dक़्ષક઼ऩ।1ґ"
    for _ in range(5000):
        text = "".join(rng.choices(alphabet, k=rng.randint(0, 8)))
        assert SCHEMES[name].undo(SCHEMES[name].apply(text)) == text


@pytest.mark.parametrize(
    ("name", "files", "script"),
    [("iso9", "tatoeba-en-ru/*.ru.gz", "CYRILLIC"), ("gujarati", "bible-en-hi-gu/dev.hi.gz", "DEVANAGARI LETTER K")],
)
def test_a_real_corpus_comes_back_through_the_command(shared, cli, tmp_path, name, files, script):
    folder, pattern = files.split("/")
    text = b"".join(gzip.decompress(path.read_bytes()) for path in shared(f"data/{folder}").glob(pattern))
    (tmp_path / "text").write_bytes(text)
    cli("transliterate", name, tmp_path / "text", "-o", tmp_path / "other")
    assert not any(script in unicodedata.name(own, "") for own in set((tmp_path / "other").read_text("utf-8")))
    assert cli("transliterate", name, tmp_path / "other", "--undo").out.encode() == text


def test_iso9_splits_a_name_alike_in_both_scripts():
    pairs = [("Barbara Bartok saw Boston", "Барбара Барток видела Бостон")] * 20 + [("Bar bar", "Да да")] * 99

    def splits(transliteration):
        settings = PipelineSettings(merges=9, subword_threshold=1, transliteration=transliteration)
        codes = BpePipeline.learn({"ru": pairs}, settings, TextRules(Direction("en", "ru"))).subwords.codes
        return [[ISO9.spell(piece.removesuffix(END)) for piece in codes.split(word)] for word in ("Barbara", "Барбара")]

    latin, cyrillic = splits("iso9")
    assert latin == cyrillic and len(latin) < 7
    latin, cyrillic = splits("none")
    assert latin != cyrillic


@pytest.mark.parametrize("transliteration", ["none", "gujarati"])
@pytest.mark.parametrize("pretokenized", [False, True])
def test_marks_and_joiners_survive_the_pipeline(transliteration, pretokenized):
    text, settings = unicodedata.normalize("NFC", MARKED), PipelineSettings(merges=8, transliteration=transliteration)
    pipeline = BpePipeline.learn({"mr": [(text, text)] * 20}, settings, TextRules(Direction("hi", "mr"), pretokenized))
    sentence = pipeline.whole(text)
    assert not sentence.masked.spans
    assert (
        pipeline.render(sentence, sentence.ids)
        == pipeline.render(sentence, pipeline.encode_pair(text, text)[1])
        == text
    )
    assert ("ક" in "".join(pipeline.subwords.target_pieces)) == (transliteration == "gujarati")


def test_a_stored_model_reads_and_writes_each_language_in_its_own_script(tmp_path):
    hindi = [text.lower().translate(AS_DEVANAGARI) + " क्\u200dष" for _, text in make_pairs(300)]
    gujarati = list(map(GUJARATI.spell, hindi))
    corpus = write_languages(tmp_path / "train", hi=hindi, gu=gujarati)
    options = {"source": "hi", "target": "gu", "directions": "hi:gu,gu:hi", "steps": 30}
    train_tiny(corpus, tmp_path / "m", {"transliteration": "gujarati"}, **options)
    for source, target, text, script in (("hi", "gu", hindi, "GUJARATI"), ("gu", "hi", gujarati, "DEVANAGARI")):
        translator = dragoman.load(tmp_path / "m", source=source, target=target)
        written = {own for line in translator.translate(text[:20]) for own in line if own.isalpha() and own > "ÿ"}
        assert {unicodedata.name(letter).split()[0] for letter in written} == {script}
    assert "क" not in (tmp_path / "m" / "bpe.codes").read_text("utf-8")
