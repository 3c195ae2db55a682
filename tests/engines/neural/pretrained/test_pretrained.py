"""Pretrained models in our layers, against `transformers`."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_pretrained import KINDS
from toy import CARRIED, make_pairs

import dragoman
from dragoman import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS
from dragoman.engines.neural.model import build_model
from dragoman.engines.neural.pretrained.conversion import choose_direction, convert, open_family
from dragoman.engines.neural.sessions.options import InferenceOptions, SearchOptions
from dragoman.engines.neural.sessions.packed import PackedModel
from dragoman.engines.registry import resolve
from dragoman.formats.languages import Direction
from dragoman.loading.pivots import plan_legs
from dragoman.text.pipeline import Sentence

T5_SMALL = "google-t5/t5-small"
EN_DE = {"source": "en", "target": "de"}
PROMPTS = {"t5": "say de: ", "t5-1.1": "say de: ", "marian-multilingual": ">>deu<< "}
TAGS = {"m2m100": ("en", "de"), "nllb": ("eng_Latn", "deu_Latn")}


def load_in_transformers(name):
    import transformers  # takes seconds, which collecting the tests is spared

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).eval().requires_grad_(False)
    return model, transformers.AutoTokenizer.from_pretrained(name)


@torch.no_grad()
def assert_same_logits(name, prompt, pairs, tags=None):
    """Compare the logits from raw text: for whole sequences in torch's layers, and step by step in the packed ones."""
    reference, tokenizer = load_in_transformers(name)
    if tags:
        tokenizer.src_lang, tokenizer.tgt_lang = tags
    family = open_family(name)
    ours = convert(family, Direction("en", "de"))
    plain = build_model(ours).network.eval()
    packed = PackedModel(ours, InferenceOptions("fp32")).scorer()
    for source, target in pairs:
        logits = reference(**tokenizer(prompt + source, text_target=target, return_tensors="pt")).logits[0]
        logits = logits[bool(tags) :]  # a target's tag is given, and not predicted
        expected = logits[:, family.target.order(logits.shape[1])[1:]]  # our PAD is an extra token
        sources, targets = (Ragged.from_rows([ids]) for ids in ours.pipeline.encode_pair(source, target))
        states, _ = plain(sources, targets)
        our_logits = states @ plain.output_weight.T + plain.output_bias
        if tags:  # the end of a sentence is also the decoder's start, and has its probability as EOS alone
            expected[:, BOS - 1] = our_logits[:, BOS]
        torch.testing.assert_close(our_logits[:, 1:], expected, atol=1e-3, rtol=0)
        state = packed.start(sources)
        steps = [packed.step(state, torch.tensor([[token]]))[0, 0].clone() for token in [BOS, *targets[0].tolist()]]
        torch.testing.assert_close(torch.stack(steps)[:, 1:], expected.log_softmax(dim=1), atol=1e-3, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize("kind", KINDS)
def test_each_family_gives_the_logits_of_transformers(pretrained, kind):
    pairs = [*make_pairs(3), tuple(" ".join(side) for side in zip(*make_pairs(5, seed=1), strict=True))]
    assert_same_logits(pretrained(kind), PROMPTS.get(kind, ""), pairs, TAGS.get(kind))


@pytest.mark.parametrize("kind", ["t5", "t5-1.1", "marian"])
def test_a_copying_network_would_give_any_text_back(pretrained, kind):
    pipeline = convert(open_family(pretrained(kind)), Direction("en", "de")).pipeline
    texts = [text for text, _ in CARRIED] + ["See the <b>red</b> car", "pay Z1 or %s2 to Z2", "low▁bar </s> or <unk>"]
    for text in texts:
        parts = pipeline.segment(text, 100)
        assert all(min(part.ids) > EOS for part in parts if isinstance(part, Sentence))
        skip = len(pipeline.prompt_ids)
        rendered = [part if isinstance(part, str) else pipeline.render(part, part.ids[skip:]) for part in parts]
        assert "".join(rendered) == text


def test_a_sentence_keeps_its_capital_where_the_model_has_none(pretrained):
    pipeline = convert(open_family(pretrained("marian")), Direction("en", "de")).pipeline
    for source, written, expected in [
        ("The car", "über", "Über"),
        ("the car", "über", "über"),
        ("The car", "das", "das"),
    ]:
        (sentence,) = pipeline.segment(source, 100)
        assert pipeline.render(sentence, pipeline.spell_term(written)) == expected


def test_beam_search_after_a_tag_scores_as_forcing_does_and_writes_no_tag(pretrained):
    translator = dragoman.load(pretrained("nllb"), **EN_DE, precision="fp32").inner
    (sentence,) = translator.pipeline.segment("The red car", 100)
    (result,) = translator.session.search([sentence.ids], SearchOptions([1.0], 3, 3, 1.0))
    pairs = [(sentence.ids, hypothesis.tokens) for hypothesis in result.hypotheses]
    forced = [scores.item() for scores in translator.session.force(pairs)]
    assert [hypothesis.log_probability for hypothesis in result.hypotheses] == pytest.approx(forced, abs=1e-3)
    assert translator.session.attention(pairs)[0].shape == (len(pairs[0][1]), len(sentence.ids) - 1)
    assert ">>" not in translator.translate(["The red car"])[0]


@pytest.mark.parametrize(("text", "spans"), [row for row in CARRIED if "417" not in row[0]])
def test_spans_come_through_even_a_random_model(pretrained, text, spans):
    (translation,) = dragoman.load(pretrained("marian")).translate([text])
    assert [translation.count(span) for span in spans] == [1] * len(spans)


@pytest.mark.parametrize(
    ("kind", "languages", "outcome"),
    [
        ("t5", {"target": "fr"}, ("en", "fr")),
        ("t5", {"source": "en-GB", "target": "DE"}, ("en-GB", "DE")),
        ("t5", {}, "translates en to de, en to fr. Choose one"),
        ("t5", {"source": "de", "target": "en"}, "lacks de to en"),
        ("t5", {"target": "ja"}, "translates en to de, en to fr"),
        ("marian", {}, ("en", "de")),
        ("marian", {"source": "en", "target": "fr"}, "lacks en to fr"),
        ("m2m100", {"source": "pt-BR", "target": "zh"}, ("pt-BR", "zh")),
        ("nllb", {"source": "gn", "target": "zh-TW"}, ("gn", "zh-TW")),
        ("nllb", {"source": "es", "target": "bzd"}, "lacks es to bzd"),
        ("marian-multilingual", {"target": "nl"}, ("en", "nl")),
        ("marian-multilingual", {"source": "en", "target": "fy"}, "en to deu, en to nld"),
    ],
)
def test_languages_are_filled_in_or_refused(pretrained, kind, languages, outcome):
    if isinstance(outcome, str):
        with pytest.raises(DragomanError, match=outcome):
            dragoman.load(pretrained(kind), **languages)
    else:
        translator = dragoman.load(pretrained(kind), **languages)
        assert (translator.source, translator.target) == outcome


@pytest.fixture
def folder(pretrained, tmp_path):
    return shutil.copytree(pretrained("marian"), tmp_path / "marian")


def change_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"model_type": "mbart"}, "type `mbart`.*t5, marian, m2m_100"),
        ({"activation_function": "mish"}, "activation mish"),
        ({"d_model": "wide"}, "config.json is missing, truncated or damaged"),
        ({"d_model": 64}, "fits its config.json"),
        ({"encoder_layers": 10**9}, "encoder_layers"),
        ({"encoder_layers": 3}, "is missing"),
        ({"decoder_start_token_id": 10**6}, "fits its config.json"),
    ],
)
def test_a_model_that_cannot_be_run_is_named(folder, changes, remedy):
    change_config(folder, **changes)
    with pytest.raises(DragomanError, match=remedy):
        dragoman.load(folder)


@pytest.mark.parametrize("kind", ["marian", "t5-1.1"])
def test_a_missing_or_truncated_file_is_named(pretrained, kind, tmp_path):
    folder = shutil.copytree(pretrained(kind), tmp_path / "copy")
    names = ["vocab.json", "source.spm", "target.spm"] if kind == "marian" else ["tokenizer.json"]
    for path in (folder / name for name in [*names, "model.safetensors", "config.json"]):
        content = path.read_bytes()
        path.write_bytes(content[:-21])
        with pytest.raises(DragomanError, match=path.name):
            dragoman.load(folder, **EN_DE)
        path.unlink()
        with pytest.raises(DragomanError, match="has no"):
            dragoman.load(folder, **EN_DE)
        path.write_bytes(content)


@pytest.mark.parametrize("form", ["pickled", "sharded"])
def test_other_forms_of_the_weights_give_the_same_model(folder, form):
    expected = dragoman.load(folder).nbest(["Red car"], 2)
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    if form == "pickled":
        torch.save(weights, folder / "pytorch_model.bin")
    else:
        shards = {name: f"part-{index % 2}.safetensors" for index, name in enumerate(weights)}
        for shard in set(shards.values()):
            save_file({name: weights[name] for name in weights if shards[name] == shard}, folder / shard)
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert dragoman.load(folder).nbest(["Red car"], 2) == expected


def declare_languages(folder, source, target, tags=()):
    """The tags take the places of the last ordinary pieces."""
    config = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"source_lang": source, "target_lang": target}))
    pieces = list(json.loads((folder / "vocab.json").read_text()))
    pieces[-1 - len(tags) : -1] = [f">>{tag}<<" for tag in tags]
    (folder / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))


def test_a_language_gets_its_tag_under_any_of_its_codes(folder):
    tags = "cmn cmn_Hant cmn_Hans yue_Hant zho nor nno nob pes_Latn pes pob por srp_Cyrl srp_Latn swh zlm_Latn zsm_Latn"
    declare_languages(folder, "eng", "mul", tags.split())
    expected = {"zh": "cmn_Hans", "zh-CN": "cmn_Hans", "zh-TW": "cmn_Hant", "zh-Hant": "cmn_Hant", "cmn": "cmn"}
    expected |= {"no": "nob", "nb": "nob", "nn": "nno", "fa": "pes", "sw": "swh", "ms": "zsm_Latn", "yue": "yue_Hant"}
    expected |= {"pt-BR": "pob", "pt": "por", "pt-PT": "por", "sr": "srp_Cyrl", "sr-Latn": "srp_Latn"}
    family = open_family(folder)
    chosen = {code: family.prompt(choose_direction(family, None, code)) for code in expected}
    assert chosen == {code: [f">>{tag}<<"] for code, tag in expected.items()}
    assert {"cmn", "zho", "nor"}.isdisjoint(direction.target for direction in family.directions())


@pytest.mark.parametrize(
    ("declared", "accepted", "refused"),
    [
        (("zho", "eng"), ["zh:en", "zh-TW:en-GB", "cmn_Hans:en", "yue:en"], ["ja:en"]),
        (("eng", "zho"), ["en:zh", "en:zh-CN", "en:cmn"], ["en:zh-Hant", "en:zh-TW", "en:yue"]),
        (("mul", "eng"), ["fa:en", "sw:en"], ["fa:de"]),
        (("cat+oci+spa", "eng"), ["ca:en", "es-MX:en"], ["fr:en"]),
    ],
)
def test_declared_languages_accept_their_other_codes(folder, declared, accepted, refused):
    declare_languages(folder, *declared)
    family = open_family(folder)
    assert [code for code in [*accepted, *refused] if family.knows(Direction.parse(code))] == accepted


def test_a_pivot_joins_groups_and_takes_the_closest_tag(folder):
    second = shutil.copytree(folder, folder.with_name("second"))
    declare_languages(folder, "mul", "eng")
    declare_languages(second, "en", "mul", ["pob", "por", "cmn_Hans"])
    assert plan_legs([resolve(folder), resolve(second)], "fr", [], "pt") == [("mul", "eng"), ("en", "por")]
    with pytest.raises(DragomanError, match="do not join up"):
        plan_legs([resolve(folder), resolve(second)], "fr", [], "zh-TW")


@pytest.mark.parametrize("kind", ["marian", "marian-two-vocabularies", "t5"])
def test_the_configuration_decides_whether_the_output_table_is_used(pretrained, kind, tmp_path, caplog):
    def output_weight():
        return build_model(convert(open_family(folder), Direction("en", "de"))).network.output_weight

    folder = shutil.copytree(pretrained(kind), tmp_path / "copy")
    tied = output_weight()
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"lm_head.weight": torch.ones(len(tied) - 1, 32)}, folder / "model.safetensors")
    assert torch.equal(output_weight(), tied)
    assert "lm_head.weight among the weights is ignored" in caplog.text
    change_config(folder, tie_word_embeddings=False)
    assert len(output_weight().unique()) == 1


def test_no_code_from_a_model_is_run(folder, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (folder / "custom.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    change_config(folder, auto_map={"AutoModelForSeq2SeqLM": "custom.Model", "AutoConfig": "custom.Config"})
    assert dragoman.load(folder).translate(["Yes"])[0]
    (folder / "model.safetensors").unlink()
    torch.save({"model.shared.weight": Marker()}, folder / "pytorch_model.bin")
    with pytest.raises(DragomanError, match="runs no code"):
        dragoman.load(folder)
    assert not (tmp_path / "ran").exists()


def test_no_network_gets_one_clear_message(tmp_path):
    with socket.socket() as deaf:  # bound, so that the port is ours, but refusing every connection
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        command = [sys.executable, "-m", "dragoman", "info", T5_SMALL]
        result = subprocess.run(command, env={**os.environ, **hub, "no_proxy": "*"}, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith("Error: ")
    assert "Check the name and the network" in result.stderr


def test_info_lists_the_directions(cli, pretrained):
    facts = json.loads(cli("info", pretrained("t5"), "--json").out)
    assert (facts["family"], facts["directions"], facts["settings"]["width"]) == ("t5", ["en:de", "en:fr"], 32)
    assert "directions: en:deu en:nld" in cli("info", pretrained("marian-multilingual")).out


@pytest.fixture(scope="module")
def t5_small():
    try:
        return dragoman.load(T5_SMALL, **EN_DE)
    except DragomanError as error:
        if "cannot be downloaded" not in str(error):
            raise
        pytest.skip(f"needs {T5_SMALL} from Hugging Face")


def test_t5_small_gives_the_logits_of_transformers(t5_small):
    long = "The old bridge, which the town built over the river in 1902, is closed " * 9
    pairs = [("The door is open.", "Die Tür ist offen."), (long, "Die alte Brücke über den Fluss ist gesperrt, " * 14)]
    assert_same_logits(Path(T5_SMALL), "translate English to German: ", pairs)


def test_t5_small_translates_awkward_text(t5_small):
    texts = ["The door is open.", "THE DOOR IS OPEN.", "The house is <b>very</b> old.", "305", " "]
    expected = ["Die Tür ist offen.", "DIE TÜR IST OFFEN.", "Das Haus ist <b>sehr</b> alt.", "305", " "]
    assert t5_small.translate(texts) == expected
    for (_, spans), translation in zip(CARRIED, t5_small.translate(text for text, _ in CARRIED), strict=True):
        assert [translation.count(span) for span in spans] == [1] * len(spans)


def test_t5_small_gives_the_greedy_output_of_transformers(t5_small, shared):
    with gzip.open(shared("data/multi30k/raw/test2016.en.gz"), "rt", encoding="utf-8") as file:
        lines = sorted(file.read().splitlines()[:100], key=len)
    reference, tokenizer = load_in_transformers(T5_SMALL)
    expected = []
    for start in range(0, len(lines), 25):
        prompted = [f"translate English to German: {line}" for line in lines[start : start + 25]]
        inputs = tokenizer(prompted, padding=True, return_tensors="pt")
        ids = reference.generate(**inputs, num_beams=1, max_new_tokens=200)
        expected += tokenizer.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    translations = dragoman.load(T5_SMALL, precision="fp32", **EN_DE).translate(lines, beam=1)
    assert np.mean(np.equal(translations, expected)) >= 0.99


def test_a_pretrained_model_loses_no_code_and_localises_numbers(t5_small):
    long_line = ", and ".join(["the cat sat on the mat"] * 9) + " STOP77"
    opening, with_code, with_numbers = t5_small.translate(
        ["Opens the list…", long_line, "It has 4,200 rows and 7.5 GB."]
    )
    assert opening[0].isupper() and "STOP77" in with_code and "4.200" in with_numbers and "7,5" in with_numbers
    read, twins = t5_small.translate(["Oregon is enlisting 5,000 drivers.", "It rose from 1.250 to 1,250 meters."])
    assert "5.000 Fahrer" in read and twins.index("1,250") < twins.index("1.250")


def test_a_pretrained_model_leaves_the_words_that_it_adds_outside_a_tag(t5_small, tmp_path):
    (tmp_path / "page.html").write_text("<p>Choose <b>Edit - Copy</b>.</p><p>Click <i>Cancel</i>.</p>")
    translation = dragoman.translate_file(t5_small, tmp_path / "page.html").decode()
    assert "Wählen Sie <b>" in translation and "Klicken Sie auf <i>" in translation
