import gzip
import random
from collections import Counter
from itertools import pairwise

import pytest

from dragoman.text.subwords.bpe import Codes, apply_merge, characters_of, join_pieces
from dragoman.text.subwords.bpe_learning import learn_codes
from dragoman.text.subwords.vocabulary import Subwords


def merges_by_recounting(counts, limit):
    words, merges = [(characters_of(word), count) for word, count in counts.items()], []
    while len(merges) < limit:
        pairs = Counter()
        for symbols, count in words:
            for pair in pairwise(symbols):
                pairs[pair] += count
        best = max(pairs, key=lambda pair: (pairs[pair], pair), default=None)
        if pairs[best] < 2:
            break
        merges.append(best)
        words = [(apply_merge(symbols, best), count) for symbols, count in words]
    return merges


@pytest.mark.parametrize("seed", range(20))
def test_learning_equals_recounting_after_each_merge(seed):
    rng = random.Random(seed)
    counts = Counter("".join(rng.choices("abc", k=rng.randint(1, 9))) for _ in range(80))
    codes = learn_codes(counts, 40)
    assert codes.merges == merges_by_recounting(counts, 40)
    assert join_pieces(piece for word in counts for piece in codes.split(word)) == list(counts)


def test_codes_of_version_0_1():
    codes = Codes.parse(["e s", "es t", "est </w>", "l o", "lo w"], "codes")
    assert codes.split("lowest") == ["low", "est</w>"]


def test_a_side_splits_the_pieces_that_it_has_rarely():
    subwords = Subwords.learn({"house": 50}, {"de": {"house": 1, "haus": 50}}, merges=20, threshold=5)
    assert "house</w>" in subwords.source_pieces
    assert "house</w>" not in subwords.target_pieces
    assert subwords.decode(subwords.encoder(subwords.target_pieces)("house")) == ["house"]


def test_apply_then_undo_gives_the_text_back(cli, tmp_path):
    text, codes, split = tmp_path / "text", tmp_path / "codes", tmp_path / "split"
    text.write_text("low lower  lowest ab@@ cd @@ a</w> a</w>b\n\nlow▁bar low x@@\n" * 2, encoding="utf-8")
    cli("bpe", "learn", text, "--merges", 12, "-o", codes)
    cli("bpe", "apply", codes, text, "-o", split)
    assert split.read_bytes() != text.read_bytes()
    assert cli("bpe", "undo", split).out == text.read_text(encoding="utf-8")


def test_the_commands_reproduce_subword_nmt(cli, shared, tmp_path):
    data, oracles, codes = shared("data/multi30k/tok"), shared("oracles/bpe"), tmp_path / "codes"
    cli("bpe", "learn", data / "train.en.gz", data / "train.de.gz", "--merges", 10_000, "-o", codes)
    assert codes.read_bytes() == gzip.decompress((oracles / "codes.10000.gz").read_bytes())
    for language in ("en", "de"):
        expected = gzip.decompress((oracles / f"val.bpe.{language}.gz").read_bytes()).decode()
        assert cli("bpe", "apply", codes, data / f"val.{language}.gz").out == expected
