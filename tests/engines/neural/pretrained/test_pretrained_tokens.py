"""The token ids that translation feeds a Marian model, against those of `transformers`."""

import json
from collections import Counter

import pytest
from tiny_pretrained import save_tiny_opus

from dragoman.core.vocabulary import UNK
from dragoman.engines.neural.pretrained.conversion import open_family
from dragoman.formats.languages import Direction
from dragoman.text.piece_pipeline import PiecePipeline
from dragoman.text.pipeline import Sentence
from dragoman.text.rules import Conventions, TextRules

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")

LONGEST = 160


class Tokenizers:
    """Our pipeline and the tokenizer of `transformers` for one folder, which needs no weights."""

    def __init__(self, folder, direction):
        import transformers  # takes seconds, which collecting the tests is spared

        size = json.loads((folder / "config.json").read_text())["vocab_size"]
        family = open_family(folder)
        sides = family.source.side(size), family.target.side(size)
        self.pipeline = PiecePipeline(*sides, family.prompt(direction), TextRules(direction, conventions=Conventions()))
        self.order = family.source.order(size)
        self.reference = transformers.MarianTokenizer.from_pretrained(folder)

    def sentences(self, line):
        return [part for part in self.pipeline.segment(line, LONGEST) if isinstance(part, Sentence)]

    def our_ids(self, line):
        return [[self.order[token] for token in sentence.ids] for sentence in self.sentences(line)]

    def reference_ids(self, line):
        """`transformers` does not split sentences, so it is given them one by one."""
        sentences = [text for text in self.pipeline.rules.split_sentences(line) if any(map(str.isalpha, text))]
        return [self.reference("".join(self.pipeline.prompt) + text).input_ids[:-1] for text in sentences]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return Tokenizers(save_tiny_opus(tmp_path_factory.mktemp("opus") / "model"), Direction("en", "de"))


@pytest.mark.parametrize(
    "line",
    [
        "门开着，窗户也开着。",
        "门开着吗？",
        "la… porte",
        "la ﬁn",
        "la – porte",
        "门（NBA）开着。",
        "ｌａ\u3000porte\u00a0fin",
        "la ½",
    ],
)
def test_what_sentencepiece_normalises_reaches_the_model(tiny, line):
    assert tiny.our_ids(line) == tiny.reference_ids(line)
    assert not any(sentence.masked.spans or sentence.surface.capitals for sentence in tiny.sentences(line))


@pytest.mark.parametrize(
    ("line", "spans"),
    [("门开着，猫也开着？", ["猫"]), ("la… Ωμέγα ﬁn", ["Ωμέγα"]), ("la 10² fin", ["10²"]), ("la 1½ fin", ["1½"])],
)
def test_only_what_the_model_would_misread_is_copied(tiny, line, spans):
    (sentence,) = tiny.sentences(line)
    assert sentence.masked.spans == spans and UNK not in sentence.ids


def test_a_piece_that_the_vocabulary_lacks_is_spelt_with_smaller_ones(tiny):
    assert tiny.reference.unk_token_id in tiny.reference_ids("Attends")[0]
    (sentence,) = tiny.sentences("Attends")
    assert "".join(tiny.pipeline.source_spellings(sentence)) == "▁Attends"


@pytest.mark.parametrize("name", ["zh-en", "fr-en", "en-pt"])
def test_real_opus_tokenizers_give_the_ids_of_transformers(shared, name):
    """A line may differ only if `transformers` has the unknown mark in it.

    What `segment` does first, such as masking an address or truecasing a title, has no counterpart to compare with.
    """
    folder = shared(f"oracles/opus-mt/{name}")
    tokenizers = Tokenizers(folder, Direction(*name.split("-")))
    pipeline = tokenizers.pipeline
    outcomes = Counter()
    for line in (folder / "lines.txt").read_text("utf-8").removesuffix("\n").split("\n"):
        expected = tokenizers.reference("".join(pipeline.prompt) + line).input_ids[:-1]
        is_equal = [tokenizers.order[token] for token in pipeline._encode_source(line)] == expected
        assert is_equal or tokenizers.reference.unk_token_id in expected, line
        assert all(UNK not in sentence.ids for sentence in tokenizers.sentences(line))
        outcomes["equal" if is_equal else "unknown to transformers"] += 1
        outcomes["equal after segment"] += tokenizers.our_ids(line) == tokenizers.reference_ids(line)
    print(name, dict(outcomes))
    assert outcomes["equal"] > 1850 and outcomes["equal"] + outcomes["unknown to transformers"] == 2000
