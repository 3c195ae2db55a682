"""The text pipeline by itself. With a network that copies its input, any text must come back."""

import random

import pytest
from toy import make_pairs

from dragoman.core.vocabulary import UNK
from dragoman.formats.languages import Direction
from dragoman.text.bpe_pipeline import BpePipeline, PipelineSettings
from dragoman.text.pipeline import Sentence
from dragoman.text.placeholders import Masked, mask_pair
from dragoman.text.rules import TextRules
from dragoman.text.sentences import split_sentences
from dragoman.text.spans import literal_spans
from dragoman.text.tokenizer import detokenize, tokenize

SCRIPTS = [
    "“Stop!” he said. “It’s late.”",
    "Der Preis (netto) beträgt 3,50 € – z. B. für „Tee“.",
    "L'eau n'est pas froide.",
    "今天天气很好。我们去公园吧！",
    "สวัสดีครับ วันนี้อากาศดี",
    "क्\u200dषमा कीजिए, मुझे देर हो गई।",
    "هل أنت بخير؟ نعم، شكرًا.",
    "yes ||| no | maybe <s> </s> <unk> ab@@ cd low▁bar a</w>b",
]
FRAGMENTS = [*" ".join(SCRIPTS).split(), *"  \t.,!?-'\"()%{}<>&@/=", "%s", "{n}", "12", "🎂", "\ufdd0", "\ufdef"]


def random_texts(count):
    rng = random.Random(0)
    for _ in range(count):
        yield "".join(part + rng.choice(["", " "]) for part in rng.choices(FRAGMENTS, k=rng.randint(0, 30)))


def learn(texts, language="en", pretokenized=False):
    pairs = [(text, text) for text in texts]
    rules = TextRules(Direction(language, "de"), pretokenized)
    return BpePipeline.learn({"de": pairs}, PipelineSettings(merges=200), rules)


def copied(pipeline, text, longest=100):
    parts = pipeline.segment(text, longest)
    return "".join(pipeline.render(part, part.ids) if isinstance(part, Sentence) else part for part in parts)


@pytest.fixture(scope="module")
def pipeline():
    return learn([*SCRIPTS * 10, *(source for source, _ in make_pairs(100))])


@pytest.mark.parametrize("text", SCRIPTS)
def test_any_script_comes_back_exactly(pipeline, text):
    assert detokenize(token for chunk in text.split(" ") for token in tokenize(chunk)) == text
    assert copied(pipeline, text) == text


@pytest.mark.parametrize("longest", [8, 100])
def test_random_text_loses_nothing_but_doubled_spaces(pipeline, longest):
    for text in random_texts(300):
        sentences = [part for part in pipeline.segment(text, longest) if isinstance(part, Sentence)]
        assert all(len(sentence.ids) <= longest and UNK not in sentence.ids for sentence in sentences)
        assert copied(pipeline, text, longest).split() == text.split()


@pytest.mark.parametrize("language", ["en", "zh", "gsw", "src", "x y"])
def test_splitting_and_joining_gives_the_text_back(language):
    for text in [*SCRIPTS, *random_texts(100)]:
        assert "".join(split_sentences(text, language)) == text


def test_sentences_end_at_stops_but_not_at_abbreviations_or_in_urls():
    text = "Dr. Smith paid 3.50 at https://a.org/b?c=D. He left."
    assert [part.strip() for part in split_sentences(text, "en")] == [text[:-9], "He left."]
    assert list(split_sentences(SCRIPTS[3], "zh")) == ["今天天气很好。", "我们去公园吧！"]


@pytest.mark.parametrize(
    "parts",
    [
        ["“", "It’s late. ", "Go home.", "”"],
        ["He said: ", '"', "Stop. ", "Go home.", '"', " ", "Then he left."],
        ["(", "It is late. ", "“", "Stop! ", "Go home.", "”", ")"],
        ['He said "Stop." to a "big" dog (it was Dr. Smith’s).'],
        ['It is a "big" dog. ', "It barks. ", '"Stop" is no use.'],
    ],
)
def test_a_quotation_is_split_only_if_it_holds_several_sentences(parts):
    assert list(split_sentences("".join(parts), "en")) == parts


def test_pretokenized_text_is_split_at_spaces_only():
    text = "a man &apos;s hat , red. He left ."
    pipeline = learn([text] * 10, pretokenized=True)
    (sentence,) = pipeline.segment(text, 100)
    assert pipeline.subwords.decode(sentence.ids) == text.split()


PLACEHOLDERS = ["%1$s", "%(name)s", "%.2f", "{0}", "{{ user }}", "${HOME}"]


@pytest.mark.parametrize("span", [*PLACEHOLDERS, "<b>", "&amp;", "\x1b[1;32m", "1,234.50", "a.b@c.org", "my_name"])
def test_spans_to_copy_are_found_whole(span):
    text = f"Send {span}, please."
    assert [text[start:end] for start, end in literal_spans(text, pretokenized=False)] == [span]


def test_training_masks_only_what_the_target_copies():
    source, target = mask_pair(Masked(["", " of ", " cost ", ""], ["1", "12", "3.5"]), "12: 1 kostet 3,5")
    assert (source, target) == ("\ufdd0 of \ufdd1 cost 3.5", "\ufdd1: \ufdd0 kostet 3,5")


def test_positional_placeholders_that_move_are_numbered():
    assert Masked(["", " has ", ""], ["%s", "%d"]).fill("\ufdd1 gehören \ufdd0") == "%2$d gehören %1$s"
    assert Masked(["", " has ", ""], ["{a}", "{b}"]).fill("\ufdd1 gehören \ufdd0") == "{b} gehören {a}"


def test_a_full_stop_before_a_symbol_ends_no_sentence():
    text = "Use $Sheet3.$D$2 here. $5 is enough."
    assert list(split_sentences(text, "en")) == ["Use $Sheet3.$D$2 here. ", "$5 is enough."]
