"""Word alignment: against `atools`, against known links, and from the command line."""

import json
import random

import numpy as np
import pytest
from toy import LEXICON, make_pairs, parse_links, write_sides

from dragoman.align.aligner import DirectionalAlignments
from dragoman.align.gibbs import UNLINKED
from dragoman.align.symmetrization import symmetrize
from dragoman.core.ragged import Ragged
from dragoman.formats.lines import read_lines

EN_DE = ["--from", "en", "--to", "de"]


def reordered_pairs(count):
    """Return toy pairs whose last word comes second in the target and which leave `the` out, and their links."""
    rng = random.Random(0)
    pairs = []
    links = []
    for _ in range(count):
        words = rng.sample(list(LEXICON), rng.randint(3, 9))
        order = [position for position in (0, len(words) - 1, *range(1, len(words) - 1)) if words[position] != "the"]
        pairs.append((" ".join(words), " ".join(LEXICON[words[position]] for position in order)))
        links.append(sorted((source, target) for target, source in enumerate(order)))
    return pairs, links


@pytest.mark.parametrize("method", ["grow-diag-final-and", "intersection", "union", "forward", "reverse"])
def test_symmetrization_equals_atools(shared, method):
    oracle = shared("oracles/moses")
    sides = []
    for name, language, generated_side in (("forward", "de", 1), ("reverse", "en", 0)):
        rows = [np.full(len(line.split()), UNLINKED) for line in read_lines(oracle / f"train.{language}")]
        for row, line in zip(rows, read_lines(oracle / f"align.{name}.gz"), strict=True):
            for link in parse_links(line):
                row[link[generated_side]] = link[1 - generated_side]
        sides.append(Ragged.from_rows(rows))
    ours = [list(map(tuple, links.tolist())) for links in symmetrize(DirectionalAlignments(*sides), method)]
    assert ours == list(map(parse_links, read_lines(oracle / f"align.{method}.gz")))


def test_each_symmetrization_holds_the_one_before():
    rng = np.random.default_rng(0)
    sides = DirectionalAlignments(*(Ragged.from_rows(rng.integers(-1, 9, (50, 9))) for _ in range(2)))
    methods = ["intersection", "grow-diag", "grow-diag-final-and", "grow-diag-final", "union"]
    intersection, grown, final_and, final, union = (
        {(row, *link) for row, links in enumerate(symmetrize(sides, method)) for link in links.tolist()}
        for method in methods
    )
    assert intersection < grown < final_and < union
    assert grown < final < union


def test_known_links_are_found_whatever_the_threads(cli, tmp_path):
    pairs, links = reordered_pairs(500)
    command = ["align", write_sides(tmp_path / "c", pairs), *EN_DE, "--pretokenized"]
    output = cli(*command, "--threads", 1).out
    assert sum(parse_links(line) == gold for line, gold in zip(output.splitlines(), links, strict=True)) >= 490
    assert cli(*command, "--threads", 3).out == output


def test_the_seed_decides_what_the_text_does_not(cli, tmp_path):
    rng = random.Random(0)
    noise = [tuple(" ".join(rng.sample(list(LEXICON), 6)) + side for side in ("x", "y")) for _ in range(30)]
    command = ["align", write_sides(tmp_path / "c", noise), *EN_DE, "--seed"]
    assert cli(*command, 5).out == cli(*command, 5).out != cli(*command, 6).out


def test_every_pair_gets_a_line_and_raw_links_count_words_between_spaces(cli, tmp_path):
    odd_pairs = [("", "Ja"), ("“Red  car,” he said.", "„Rot Auto,“ er sagte."), ("car " * 1100, "Auto")]
    corpus = write_sides(tmp_path / "c", [*odd_pairs, *make_pairs(300)])
    outcome = cli("align", corpus, *EN_DE)
    assert outcome.out.split("\n")[:3] == ["", "0-0 1-1 2-2 3-3", ""]
    assert len(outcome.out.splitlines()) == 303
    assert "The first is pair 3" in outcome.err
    tokens = json.loads(cli("align", corpus, *EN_DE, "--json").out.splitlines()[1])
    assert tokens["source"] == ["“", "Red", "car", ",", "”", "he", "said", "."]
    assert [2, 2] in tokens["links"]


def test_the_links_do_not_replace_a_side_of_the_corpus(cli, corpus):
    before = corpus.with_suffix(".de").read_bytes()
    assert "is the input as well" in cli("align", corpus, *EN_DE, "-o", corpus.with_suffix(".de")).err
    assert corpus.with_suffix(".de").read_bytes() == before


def test_error_rate_on_a_slice_of_the_hansards(cli, shared, tmp_path):
    data = shared("data/hansards")
    sides = (
        read_lines(data / f"gold.{side}.gz") + read_lines(data / f"train.{side}.gz")[:10_000]
        for side in ("en", "fr-ascii")
    )
    output = cli("align", write_sides(tmp_path / "c", zip(*sides, strict=True)), *EN_DE, "--pretokenized").out
    matches = 0
    total = 0
    for line, gold in zip(output.splitlines(), read_lines(data / "gold.align.gz"), strict=False):
        predicted = set(line.split())
        possible = set(gold.replace("?", "-").split())
        sure = {link for link in gold.split() if "-" in link}
        matches += len(predicted & sure) + len(predicted & possible)
        total += len(predicted) + len(sure)
    alignment_error_rate = 1 - matches / total
    assert alignment_error_rate < 0.1
