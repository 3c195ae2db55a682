"""Tiny, randomly initialised models of each family, as `transformers` itself saves them.

It is imported only where a model is made, since that takes seconds and collecting the tests needs just the `KINDS`.
"""

import io
import json

import sentencepiece
import torch
from toy import make_pairs

T5 = {"d_model": 32, "d_kv": 16, "num_heads": 2, "d_ff": 40, "num_layers": 2, "decoder_start_token_id": 0}
T5 |= {"task_specific_params": {f"translation_en_to_{code}": {"prefix": f"say {code}: "} for code in ("de", "fr")}}
T5_1_1 = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "d_kv": 12, "num_decoder_layers": 1}
T5_1_1 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 10}
MARIAN = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 40, "decoder_ffn_dim": 40}
MARIAN |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "scale_embedding": True}
MARIAN |= {"activation_function": "swish", "forced_eos_token_id": None}
ODD_MARIAN = {"scale_embedding": False, "activation_function": "gelu", "decoder_attention_heads": 2}
ODD_MARIAN |= {"decoder_ffn_dim": 24}
M2M100 = MARIAN | {"activation_function": "relu", "decoder_layers": 2}

OPUS_TEXTS = ["门开着,窗户也开着。 门开着吗? (NBA) Attends Attends... la porte fin 1⁄2", "long – dash"]

KINDS = {
    "t5": T5,
    "t5-1.1": T5 | T5_1_1,
    "marian": MARIAN,
    "marian-multilingual": MARIAN | ODD_MARIAN,
    "marian-two-vocabularies": MARIAN | {"share_encoder_decoder_embeddings": False},
    "m2m100": M2M100,
    "nllb": M2M100,
}


def save_tiny(kind, folder):
    """Save a model of one of the `KINDS`, with its tokenizer, and return the folder."""
    folder.mkdir(parents=True)
    torch.manual_seed(0)
    make_model = {"t5": _make_t5, "marian": _make_marian}.get(kind.partition("-")[0], _make_m2m100)
    model = make_model(kind, folder)
    for name, weight in model.state_dict().items():
        if "embed_positions" not in name:  # so that no norm is the identity, and no bias zero
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return folder


def _make_t5(kind, folder):
    import transformers

    content = _learn_pieces(0, 1)
    (folder / "spiece.model").write_bytes(content)
    if kind == "t5-1.1":  # with only a tokenizer.json, as `transformers` now saves it
        transformers.T5Tokenizer.from_pretrained(folder, extra_ids=3).save_pretrained(folder)
        (folder / "spiece.model").unlink()
    config = transformers.T5Config(vocab_size=len(_pieces(content)) + 8, **KINDS[kind])
    model = transformers.T5ForConditionalGeneration(config)
    if kind == "t5-1.1":
        model.lm_head.weight = torch.nn.Parameter(0.2 * torch.randn_like(model.lm_head.weight))
    return model


def _make_m2m100(kind, folder):
    import tokenizers
    import transformers

    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    if kind == "nllb":
        learner = tokenizers.SentencePieceBPETokenizer()
        texts = [text for pair in make_pairs(300) for text in pair]
        learner.train_from_iterator(texts, vocab_size=150, special_tokens=specials, show_progress=False)
        learnt = json.loads(learner.to_str())["model"]
        tokenizer = transformers.NllbTokenizer(vocab=learnt["vocab"], merges=list(map(tuple, learnt["merges"])))
    else:
        content = _learn_pieces(0, 1)
        (folder / "sentencepiece.bpe.model").write_bytes(content)
        vocabulary = {piece: index for index, piece in enumerate([*specials, *_pieces(content)])}
        (folder / "vocab.json").write_text(json.dumps(vocabulary))
        tokenizer = transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(folder / "sentencepiece.bpe.model"))
    tokenizer.save_pretrained(folder)
    config = transformers.M2M100Config(vocab_size=max(tokenizer.get_vocab().values()) + 108, **KINDS[kind])
    return transformers.M2M100ForConditionalGeneration(config)


def save_tiny_opus(folder):
    """Save a model with the quirks of OPUS-MT, and return the folder.

    The source's segmenter normalises, and it and the vocabulary each lack a piece of the other's.
    """
    folder.mkdir(parents=True)
    sides = [_learn_pieces(side, extra=text, normalization="nmt_nfkc") for side, text in enumerate(OPUS_TEXTS)]
    _make_marian("marian", folder, sides).save_pretrained(folder)
    (folder / "vocab.json").write_text((folder / "vocab.json").read_text().replace('"\\u2581Attends"', '"unused"'))
    return folder


def _make_marian(kind, folder, sides=None):
    import transformers

    separate = kind == "marian-two-vocabularies"
    tags = [">>deu<<", ">>nld<<"] if kind == "marian-multilingual" else []
    sides = sides or [_learn_pieces(0), _learn_pieces(1)]
    sizes = []
    for name, content, vocabulary in zip(("source", "target"), sides, ("vocab", "target_vocab"), strict=True):
        (folder / f"{name}.spm").write_bytes(content)
        segmenters = [content] if separate else sides
        pieces = sorted({piece for segmenter in segmenters for piece in _pieces(segmenter)})
        pieces = ["</s>", "<unk>", *tags, *pieces, "<pad>"]
        (folder / f"{vocabulary}.json").write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
        sizes.append(len(pieces))
    languages = {"source_lang": "en", "target_lang": "gmw" if tags else "de", "separate_vocabs": separate}
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "MarianTokenizer", **languages}))
    ids = {"pad_token_id": min(sizes) - 1, "decoder_start_token_id": sizes[1] - 1}
    config = transformers.MarianConfig(vocab_size=sizes[0], decoder_vocab_size=sizes[1], **ids, **KINDS[kind])
    return transformers.MarianMTModel(config)


def _learn_pieces(*sides, extra="", normalization="identity"):
    """Return a SentencePiece model of the toy language's source (0), its target (1) or both, as bytes."""
    texts = [pair[side] for pair in make_pairs(300) for side in sides] + ["Z1 say de fr: 0123456789"] * 5
    if extra:
        texts += [extra] * 40
    content = io.BytesIO()
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    size = 90 + 30 * sum(sides) + len(extra)
    options = {"vocab_size": size, "character_coverage": 1, "normalization_rule_name": normalization}
    options["hard_vocab_limit"] = not extra
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=content, minloglevel=2, num_threads=1, **ids, **options
    )
    return content.getvalue()


def _pieces(content):
    model = sentencepiece.SentencePieceProcessor(model_proto=content)
    return model.IdToPiece(list(range(3, len(model))))
