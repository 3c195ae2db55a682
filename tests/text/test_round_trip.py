"""Each step of the text pipeline has its inverse: with a translator that copies its input, any text comes back."""

import random

import pytest

from dragoman.formats.languages import Direction
from dragoman.text.bpe_pipeline import BpePipeline, PipelineSettings
from dragoman.text.pipeline import Sentence
from dragoman.text.rules import Conventions, TextRules
from dragoman.text.token_lines import TokenLines, WordLines
from dragoman.text.truecasing import capitalize, to_upper
from dragoman.text.word_pipeline import WordPipeline

# The words of each language, what stands between them, its full stop and its quotation marks.
LANGUAGES = {
    "de": ("der größe bär öffnet eine tür und läuft zum café", " ", ".", "„“"),
    "ru": ("ёж открыл новую дверь и ушёл домой через объезд", " ", ".", "«»"),
    "el": ("ο σκυλος ανοιγει την πορτα και φευγει ισως", " ", ".", "«»"),
    "tr": ("ışık kırmızı iyi ileti giriş kapı açık için ığdır", " ", ".", "“”"),
    "ar": ("فتح الكلبُ البابَ ثم ذهب إلى البيت شكرًا", " ", ".", "”“"),
    "hi": ("क्षमा कीजिए मुझे देर हो गई दरवाज़ा खुला है", " ", "।", "“”"),
    "th": ("สวัสดี ครับ วันนี้ อากาศ ดี ประตู เปิด น้ำ", "", "", "“”"),
    "zh": ("今天 天气 很 好 我们 去 公园 门 开着", "", "。", "“”"),
    "ja": ("ファイル を 開き ます 保存 して ください ツールバー の", "", "。", "「」"),
    "chr": ("ᎣᏏᏲ ᏙᎯᏧ ᎠᎴ ᎦᎶᎯᏍᏗ ᎤᏍᏚᎢᏛ Ꭷ ᎩᏟ ᏩᏙ", " ", ".", "“”"),
}
LITERALS = ["%1$s", "{name}", "417", "2.5", "5kg", "--force", "/usr/lib/x", "ISO.FLOOR", "max_size", "%NAME%", "<b>"]


def random_sentence(language, rng, *, is_hard):
    """Return a sentence. A hard one may be a list item, be in capitals, or have an accelerator."""
    vocabulary, gap, stop, quotes = LANGUAGES[language]
    words = rng.choices(vocabulary.split(), k=rng.randint(2, 8))
    words[0] = capitalize(words[0], language)
    shape = rng.choice(["plain", "capitals", "item", "accelerator"]) if is_hard else "plain"
    if shape == "capitals":
        words = [to_upper(word, language) for word in words]
    if shape == "accelerator" and gap:
        return "&" + gap.join(words)
    if rng.random() < 0.3:
        place = rng.randrange(1, len(words))
        opening, closing = rng.choice([quotes, "()"])
        words[place] = opening + words[place] + closing
    for _ in range(rng.choice([0, 0, 1, 2])):
        words.insert(rng.randint(1, len(words)), rng.choice(LITERALS).join([" ", " "] if not gap else ["", ""]))
    sentence = " ".join(gap.join(words).split()) + rng.choice([stop, stop, "", "?", ":"])
    return f"- {sentence}" if shape == "item" else sentence


def token_lines_of(kind, language, rng):
    texts = [random_sentence(language, rng, is_hard=False) for _ in range(300)]
    pairs = list(zip(texts, texts, strict=True))
    rules = TextRules(Direction(language, language), conventions=Conventions())
    if kind == "words":
        return WordLines(WordPipeline.learn(pairs, rules)[0], 100)
    return TokenLines(BpePipeline.learn({language: pairs}, PipelineSettings(merges=50), rules), 200)


@pytest.mark.parametrize("kind", ["words", "subwords"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_text_survives_the_round_trip(language, kind):
    rng = random.Random(0)
    lines = token_lines_of(kind, language, rng)
    for _ in range(150):
        text = random_sentence(language, rng, is_hard=True)
        assert lines.detokenize(text, iter(lines.tokenize(text))) == text


def test_cherokee_is_not_taken_for_capitals():
    lines = token_lines_of("words", "chr", random.Random(0))
    (sentence,) = (part for part in lines._pipeline.segment("ᎣᏏᏲ ᎩᏟ.", 100) if isinstance(part, Sentence))
    assert not sentence.surface.capitals and max(sentence.ids) < lines._pipeline.target_tokens


@pytest.mark.parametrize(
    ("language", "text", "capitals"),
    [("tr", "giriş ışık", "GİRİŞ IŞIK"), ("el", "άνοιγμα μαΐου", "ΑΝΟΙΓΜΑ ΜΑΪΟΥ"), ("de", "größe", "GRÖSSE")],
)
def test_capitals_follow_the_rules_of_the_language(language, text, capitals):
    assert to_upper(text, language) == capitals
