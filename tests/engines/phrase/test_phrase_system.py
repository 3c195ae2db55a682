"""What is particular to a phrase-based translator: its words, its features and links, its folder."""

import json
import math
import random
import re
import shutil
import subprocess
import sys

import pytest
from safetensors.numpy import load_file, save_file
from toy import LEXICON, make_pairs, train_phrases, write_languages, write_sides

import dragoman
from dragoman import DragomanError
from dragoman.text.characters import JOINER, PLACEHOLDERS, normalize
from dragoman.text.tokenizer import detokenize
from dragoman.text.words import locate_tokens, spaced_places, split_words, without_stray_joiners

WITHOUT_TORCH = """
import sys
from dragoman.cli.app import app

for command in sys.argv[1:]:
    app(command.split(), standalone_mode=False)
assert "torch" not in sys.modules
"""


def test_no_command_of_the_engine_imports_torch(tmp_path):
    write_sides(tmp_path / "c", make_pairs(1500))
    commands = [
        "train c --from en --to de --arch phrase -o m",
        "translate m c.en",
        "evaluate m c",
        "score m c",
        "info m",
        "tune m c --steps 1",
        "export m --format moses",
        "translate m-moses/moses.ini c.en",
        "tokenize m c.en",
        "align c --from en --to de",
        "lm train c.de -o lm",
        "lm perplexity lm c.de",
    ]
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *commands], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_splitting_into_words_is_undone_and_each_is_found_again():
    rng = random.Random(0)
    pieces = ["l", "homme", "'", "’s", " ", " ", "東", "京。", "น้ำ", ",", "(", "7", "é", PLACEHOLDERS[0]]
    for _ in range(1000):
        text = normalize("".join(rng.choices(pieces, k=9))).strip()
        words = split_words(text, pretokenized=False)
        assert detokenize(words) == text
        assert without_stray_joiners(words) == words or re.search("['’]", text)
        assert spaced_places(text, locate_tokens(text, words)) == [
            detokenize(words[: i + 1]).count(" ") for i in range(len(words))
        ]


def test_a_script_without_spaces_is_translated_both_ways(tmp_path):
    signs = {word: chr(0x4E00 + number) for number, word in enumerate(LEXICON)}
    rng = random.Random(0)
    sentences = [rng.sample(list(signs), 5) for _ in range(600)]
    pairs = [(" ".join(words).capitalize() + ".", "".join(map(signs.get, words)) + "。") for words in sentences]
    english, chinese = zip(*pairs[20:], strict=True)
    prefix = write_languages(tmp_path / "train", en=english, zh=chinese)
    for reads, writes, corpus in (("en", "zh", pairs), ("zh", "en", [pair[::-1] for pair in pairs])):
        translator = dragoman.train(prefix, source=reads, target=writes, output=tmp_path / writes, arch="phrase")
        assert translator.translate(source for source, _ in corpus[:20]) == [target for _, target in corpus[:20]]


def test_placeholders_follow_their_links_when_the_order_changes(tmp_path):
    pairs = [(f"Pay {n} euros by day {n + 500}", f"Bis Tag {n + 500} zahl {n} Euro") for n in range(60)]
    translator = train_phrases(write_sides(tmp_path / "c", pairs), tmp_path / "m")
    (best,) = translator.nbest(["Pay {sum} euros by day 3"], 1)[0]
    assert best.text == "Bis Tag 3 zahl {sum} Euro"
    assert {(1, 4), (5, 2)} <= set(best.alignment)


def test_a_word_that_touches_a_copied_span_is_translated_and_still_touches_it(phrase_translator):
    texts = ["The <b>red</b> car.", "Come (at night) back.", "The {sum}euros"]
    assert phrase_translator.translate(texts) == ["Das <b>rot</b> Auto.", "Komm (um Nacht) retour.", "Das {sum}Euro"]
    assert detokenize(without_stray_joiners(["road", f"{JOINER}km{JOINER}", "5"])) == "road km 5"
    assert phrase_translator.translate(["red " + "a" * 230]) == ["rot " + "a" * 230]


def test_an_oov_word_is_copied_in_its_own_case(phrase_translator):
    assert phrase_translator.translate(["Marta is late.", "the iPad is Red"]) == ["Marta ist spät.", "das iPad ist rot"]


def test_weights_times_features_is_the_score_and_links_count_words_between_spaces(cli, phrase_model, tmp_path):
    (tmp_path / "text").write_text("🎂 It’s late,  Marta. Pay 417 euros!\n\n", encoding="utf-8")
    weights = json.loads(cli("info", phrase_model, "--json").out)["weights"]
    output = cli("translate", phrase_model, tmp_path / "text", "--json", "--nbest", 8).out
    line, blank = map(json.loads, output.splitlines())
    assert line["translation"] == "🎂 Es spät, Marta. Zahl 417 Euro!"
    assert line["alignment"] == [[position, position] for position in range(7)]
    assert len({entry["translation"] for entry in line["nbest"]}) == 8
    for entry in (*line["nbest"], blank):
        products = (
            weight * value
            for name, feature_weights in weights.items()
            for weight, value in zip(feature_weights, entry["features"][name], strict=True)
        )
        assert sum(products) == pytest.approx(entry["score"], abs=1e-4)

    listed = cli("translate", phrase_model, tmp_path / "text", "--nbest", 8).out.splitlines()
    assert [float(row.split(" ||| ")[3]) for row in listed] == [entry["score"] for entry in (*line["nbest"], blank)]
    assert re.findall(r"(\w+)=", listed[0]) == list(weights)[:-1]


def test_the_best_path_of_a_lattice_is_the_translation(cli, phrase_model, tmp_path):
    (tmp_path / "text").write_text("\npay 417 euros by bicycle\n")
    output = cli("translate", phrase_model, tmp_path / "text", "--json", "--lattices", tmp_path / "lattices").out
    best = json.loads(output.splitlines()[1])
    lattice = json.loads((tmp_path / "lattices").read_text())
    paths = {0: (0, [])}
    for arc in lattice["arcs"]:
        score, words = paths[arc["from"]]
        paths[arc["to"]] = max(paths.get(arc["to"], (-math.inf, [])), (score + arc["score"], words + arc["words"]))
    assert (lattice["line"], lattice["source"][1]) == (1, "417")
    assert paths[lattice["goal"]] == (pytest.approx(best["score"], abs=1e-4), best["translation"].split())


def test_a_given_pair_gets_a_probability(phrase_translator):
    words = [*LEXICON.values(), ""]
    scores = phrase_translator.score(["red"] * len(words), words)
    assert words[scores.index(max(scores[:-1]))] == "rot"
    assert sum(map(math.exp, scores)) < 1


def test_the_threads_change_nothing_and_the_same_command_leaves_a_model_alone(tmp_path):
    rng = random.Random(0)
    pairs = [(source, target.replace("rot", rng.choice(["rot", "rote"]))) for source, target in make_pairs(1500)]
    corpus = write_sides(tmp_path / "c", pairs)
    stored = []
    for folder, threads in (("one", 1), ("three", 3), ("three", 2)):
        train_phrases(corpus, tmp_path / folder, threads=threads)
        stored.append({path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()})
    assert stored[1] == stored[2]
    assert len(json.loads(stored[0]["weights.json"])["tried"]) > 1
    for files in stored:  # these two hold times
        files["weights.json"] = json.loads(files["weights.json"])["tried"]
        files["log.jsonl"] = None
    assert stored[0] == stored[1]
    with pytest.raises(DragomanError, match="differs in: seed"):
        train_phrases(corpus, tmp_path / "one", seed=2)


def test_too_short_a_time_still_gives_a_model(cli, tmp_path):
    corpus = write_sides(tmp_path / "c", make_pairs(7000))
    outcome = cli("train", corpus, "--from=en", "--to=de", "--arch=phrase", "--minutes=0.0001", "-o", tmp_path / "m")
    assert "5,000 pairs are used" in outcome.err
    assert "No time is left for tuning" in outcome.err
    assert dragoman.load(tmp_path / "m").translate(["The red car."]) == ["Das rot Auto."]


@pytest.mark.parametrize(
    "name",
    ["model.json", "text.json", "weights.json", "phrases.safetensors", "ngrams0.safetensors", "lexicon.safetensors"],
)
def test_a_truncated_file_is_named(phrase_model, tmp_path, name):
    path = shutil.copytree(phrase_model, tmp_path / "m") / name
    path.write_bytes(path.read_bytes()[:-24])
    with pytest.raises(DragomanError, match=f"{name} is missing, truncated or damaged"):
        dragoman.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("name", "array"),
    [
        *(("phrases", array) for array in ("entry_offsets", "target_words", "reordering_rows", "link_values")),
        ("ngrams0", "states"),
    ],
)
def test_an_index_out_of_range_never_reaches_a_kernel(phrase_model, tmp_path, name, array):
    path = shutil.copytree(phrase_model, tmp_path / "m") / f"{name}.safetensors"
    arrays = load_file(path)
    save_file({**arrays, array: arrays[array] + (200 if array == "link_values" else 10**6)}, path)
    with pytest.raises(DragomanError, match="damaged"):
        dragoman.load(tmp_path / "m")
