"""N-gram models: against KenLM's output, against the definition of back-off, and from the command line."""

import gzip
import json
import math
import random
from collections import Counter

import numpy as np
import pytest
from toy import make_pairs

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, SPECIALS, UNK
from dragoman.formats.lines import read_lines
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel, begin_sentence_state

LOG_TEN = math.log(10)
ARPA = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-1\t<unk>
0\t<s>\t-0.5
-0.6\t</s>
-0.3\tyes\t-0.2

\\2-grams:
-0.1\t<s> yes
-0.4\tyes </s>

\\end\\
"""


def random_text(seed, sentences, words=6):
    rng = random.Random(seed)
    ids = range(SPECIALS, SPECIALS + words)
    weights = [1 / rank for rank in range(1, words + 1)]
    return [rng.choices(ids, weights, k=rng.randint(1, 7)) for _ in range(sentences)]


def score_next_words(model, history, words):
    """Return the log-probability of each of `words` after `history`, and the state that it is asked in."""
    _, state = model.score_phrases(np.array([begin_sentence_state(model)]), Ragged.from_rows([history]))
    phrases = Ragged.from_rows([[word] for word in words])
    return model.score_phrases(np.repeat(state, len(words)), phrases)[0], state[0]


@pytest.mark.parametrize("order", [3, 5])
def test_scores_matched_orders_and_perplexity_equal_kenlms(cli, shared, tmp_path, order):
    oracle = shared("oracles/kenlm")
    data = shared("data/multi30k/tok")
    model = tmp_path / "lm"
    assert cli("lm", "train", data / "train.de.gz", "-o", model, "--order", order, "--pretokenized").status == 0
    ours = list(map(json.loads, cli("lm", "score", model, oracle / "val200.de", "--json").out.splitlines()))
    sentences, words = (
        [line.split("\t") for line in read_lines(oracle / f"order{order}.{unit}.tsv")[1:]]
        for unit in ("sentences", "words")
    )
    assert [scores["log_probability"] / LOG_TEN for scores in ours] == pytest.approx(
        [float(row[1]) for row in sentences], abs=1e-3
    )
    assert [length for scores in ours[:20] for length in scores["orders"]] == [int(row[3]) for row in words]
    facts = json.loads(cli("lm", "perplexity", model, data / "val.de.gz", "--json").out)
    assert facts["perplexity"] == pytest.approx({3: 51.805, 5: 50.354}[order], abs=1e-3)


def test_perplexity_on_the_penn_treebank_is_the_published_one(cli, shared, tmp_path):
    data = shared("data/ptb")
    cli("lm", "train", data / "train.en.gz", "-o", tmp_path / "lm", "--arch", "ngram", "--pretokenized")
    facts = json.loads(cli("lm", "perplexity", tmp_path / "lm", data / "test.en.gz", "--json").out)
    assert facts["perplexity"] == pytest.approx(141.2, abs=0.1)


@pytest.mark.parametrize("order", [1, 2, 4, 12])
@pytest.mark.parametrize("text", [random_text(0, 3), random_text(0, 1) * 200, random_text(1, 400)], ids=len)
def test_probabilities_sum_to_one(text, order):
    model = NgramModel.compile(estimate_kneser_ney(Ragged.from_rows(text), order))
    for history in [[], text[0], [UNK], *random_text(2, 10)]:
        log_probabilities, _ = score_next_words(model, history, [UNK, EOS, *{word for words in text for word in words}])
        assert np.exp(log_probabilities).sum() == pytest.approx(1, abs=1e-5)


def test_the_automaton_follows_the_rule_of_back_off_from_a_minimal_state():
    ngrams = estimate_kneser_ney(Ragged.from_rows(random_text(3, 60)), 4)
    model = NgramModel.compile(ngrams)
    sequences = ngrams.trie.sequences(np.arange(len(ngrams.trie)))
    node_of = {tuple(words.tolist()): node for node, words in enumerate(sequences)}

    def back_off(context, word):
        if (*context, word) in node_of:
            return ngrams.log_probabilities[node_of[*context, word]], len(context) + 1
        shorter, length = back_off(context[1:], word)
        return shorter + (ngrams.backoffs[node_of[context]] if context in node_of else 0), length

    contexts = {ngram[:-1] for ngram in node_of}
    states = {}
    for sentence in random_text(4, 100):
        log_probabilities, orders = model.score_words(Ragged.from_rows([sentence]))
        for place, word in enumerate([*sentence, EOS]):
            history = (BOS, *sentence[:place])
            assert (log_probabilities[place], orders[place]) == pytest.approx(back_off(history, word), abs=1e-5)
            relevant = next(history[start:] for start in range(len(history) + 1) if history[start:] in contexts)
            states.setdefault(relevant, set()).add(score_next_words(model, sentence[:place], [EOS])[1])
    assert {len(state_ids) for state_ids in states.values()} == {1}


@pytest.mark.parametrize("flags", [[], ["--pretokenized"]])
def test_a_folder_and_an_arpa_file_score_alike_and_marks_are_ordinary_words(cli, tmp_path, flags):
    text = tmp_path / "text"
    text.write_text(
        "\n".join(["a <s> b </s> <unk> \\<s>", "", *(source for source, _ in make_pairs(200))]), encoding="utf-8"
    )
    for name in ("lm", "direct.arpa.gz"):
        assert "Perplexity" in cli("lm", "train", text, "-o", tmp_path / name, "--dev", text, *flags).err
    cli("export", tmp_path / "lm", "--format", "arpa")
    cli("export", tmp_path / "lm.arpa", "--format", "dragoman", "-o", tmp_path / "back")
    assert gzip.decompress((tmp_path / "direct.arpa.gz").read_bytes()) == (tmp_path / "lm.arpa").read_bytes()
    first, *others = (
        json.loads(cli("lm", "perplexity", tmp_path / name, text, "--json").out) for name in ("lm", "lm.arpa", "back")
    )
    assert (first["sentences"], first["unknown"]) == (201, 0)
    assert others == [pytest.approx(first)] * 2
    assert json.loads(cli("info", tmp_path / "lm", "--json").out)["order"] == 5


def test_tiny_text_gets_a_warning(cli, tmp_path):
    (tmp_path / "text").write_text("a b\n")
    outcome = cli("lm", "train", tmp_path / "text", "-o", tmp_path / "lm")
    assert outcome.status == 0
    assert "Warning: Too little text" in outcome.err


@pytest.mark.parametrize(
    "saved", [ARPA, "A title\n\n" + ARPA.replace("\t", "  "), "\ufeff" + ARPA.replace("\n", " \r\n\r\n")]
)
def test_an_arpa_file_is_read_however_it_was_saved(cli, tmp_path, saved):
    (tmp_path / "lm.arpa").write_bytes(saved.encode())
    (tmp_path / "text").write_text("yes\nyes no\n")
    scores = map(float, cli("lm", "score", tmp_path / "lm.arpa", tmp_path / "text").out.split())
    assert [score / LOG_TEN for score in scores] == pytest.approx([-0.1 - 0.4, -0.1 - 0.2 - 1 - 0.6], abs=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\\data\\", "", "not an ARPA file"),
        ("\\end\\", "", "stops before"),
        ("2=2", "2=3", "promises"),
        ("-0.4", "-0,4", "line 13"),
        ("-0.4", "nan", "not a number"),
        ("<s> yes", "<s> no", "line 12"),
    ],
)
def test_a_broken_arpa_file_is_refused(cli, tmp_path, old, new, cause):
    (tmp_path / "lm.arpa").write_text(ARPA.replace(old, new))
    outcome = cli("lm", "perplexity", tmp_path / "lm.arpa", tmp_path / "lm.arpa")
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_pruned_model_keeps_the_commonest_ngrams_and_still_sums_to_one():
    text = random_text(0, 300)
    ngrams = estimate_kneser_ney(Ragged.from_rows(text), 4, quiet=True, most=30)
    sizes = np.diff(ngrams.trie.level_offsets())
    assert sizes[1] == 9 and 25 < sizes[2] <= sizes[2:].max() <= 30
    kept = set(map(tuple, ngrams.trie.sequences(np.arange(len(ngrams.trie))).to_lists()))
    for length in (2, 3):
        counts = Counter(
            (BOS, *words, EOS)[start : start + length] for words in text for start in range(len(words) + 3 - length)
        )
        assert min(counts[ngram] for ngram in kept if len(ngram) == length) > max(map(counts.get, counts.keys() - kept))
    model = NgramModel.compile(ngrams)
    for history in random_text(1, 30):
        scores, _ = score_next_words(model, history, [UNK, EOS, *range(SPECIALS, SPECIALS + 6)])
        assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)
