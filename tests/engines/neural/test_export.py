"""Exported models, in CTranslate2 itself."""

import errno
import os

import ctranslate2
import pytest
from tiny_pretrained import KINDS
from toy import make_pairs, write_sides

import dragoman
from dragoman.engines.neural.loader import open_model
from dragoman.engines.registry import resolve
from dragoman.text.token_lines import token_names

EN_DE = ["--from", "en", "--to", "de"]


@pytest.mark.parametrize("kind", ["ours", "fine-tuned", *(kind for kind in KINDS if kind.startswith(("t5", "marian")))])
def test_ctranslate2_gives_our_scores(cli, model, pretrained, tmp_path, kind):
    folder = model if kind == "ours" else tmp_path / "m" if kind == "fine-tuned" else pretrained(kind)
    if kind == "fine-tuned":  # with low-rank updates, and a subword that the base lacks
        corpus = write_sides(tmp_path / "new", [(source, f"Ű {target}") for source, target in make_pairs(50)])
        assert not cli(
            "train", corpus, *EN_DE, "--arch=transformer", "--init", pretrained("t5"), "--steps=3", "-o", folder
        ).status
    assert cli("export", folder, "--format", "ctranslate2", "-o", tmp_path / "out", *EN_DE).status == 0
    pipeline = open_model(resolve(folder), "en", "de").pipeline
    pairs = make_pairs(8)
    source_names = token_names(pipeline, pipeline.source_vocabulary)
    target_names = token_names(pipeline, pipeline.target_vocabulary)
    encoded = [pipeline.encode_pair(*pair) for pair in pairs]
    sources = [[source_names[token] for token in source] for source, _ in encoded]
    targets = [[target_names[token] for token in target] for _, target in encoded]
    results = ctranslate2.Translator(str(tmp_path / "out")).score_batch(sources, targets)
    ctranslate2_scores = [sum(result.log_probs) for result in results]
    our_scores = dragoman.load(folder, source="en", target="de", precision="fp32").score(*zip(*pairs, strict=True))
    assert ctranslate2_scores == pytest.approx(our_scores, abs=2e-3)


def test_tokenize_and_detokenize_around_ctranslate2_equal_translate(cli, model, tmp_path):
    text = tmp_path / "text"
    tokens = tmp_path / "tokens"
    text.write_text("The shop is closed. Come back at 9.\n\n-\nYou have %d files in {folder} 🎂\nRED CAR\n", "utf-8")
    cli("export", model, "--format", "ctranslate2", "-o", tmp_path / "out")
    sources = [line.split(" ") for line in cli("tokenize", model, text).out.splitlines()]
    results = ctranslate2.Translator(str(tmp_path / "out")).translate_batch(sources, beam_size=1)
    lines = "".join(" ".join(result.hypotheses[0]) + "\n" for result in results)
    tokens.write_text(lines, "utf-8")
    assert cli("detokenize", model, text, tokens).out == cli("translate", model, text, "--beam", 1).out
    tokens.write_text(2 * lines, "utf-8")
    assert "more lines of tokens" in cli("detokenize", model, text, tokens).err


def test_the_exported_codes_split_pretokenized_text_as_the_model_does(cli, corpus, tmp_path):
    model = tmp_path / "m"
    out = tmp_path / "m-ctranslate2"
    text = tmp_path / "text"
    cli("train", corpus, *EN_DE, "-o", model, "--steps", 1, "--pretokenized", "--set=width=32")
    text.write_text("the closed cakeshop is reopened\n")
    cli("export", model, "--format", "ctranslate2")
    split = cli("bpe", "apply", out / "bpe.codes", text, "--vocabulary", out / "bpe.vocabulary").out
    assert "@@" in split
    assert split == cli("tokenize", model, text).out


def test_a_failed_export_leaves_nothing(cli, model, tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", no_space)
    assert "No space left" in cli("export", model, "--format", "ctranslate2", "-o", tmp_path / "out").err
    assert list(tmp_path.iterdir()) == []
