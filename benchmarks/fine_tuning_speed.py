"""Target tokens a second in fine-tuning T5 from English to German, beside `transformers` making the same update.

Both use AdamW and dropout, on batches of sentences of like length. One update is the default's: of low rank, with a
softmax over the corpus's subwords. The other changes every weight but the embeddings.
"""

import argparse
import json
import random
import tempfile
import time
from itertools import product
from pathlib import Path

import torch
from measuring import DRAGOMAN, describe_processor, measure
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from dragoman.api.arguments import read_pairs

BATCH_TOKENS = 512
DROPOUT = 0.1
WARM_UP_STEPS = 20  # dragoman's first report, which holds the start-up
TIMED_STEPS = 20
PROMPT = "translate English to German: "
IGNORED_LABEL = -100
PAIRS = 3000
RANK = 32


def run_dragoman(options, pairs, **settings):
    """Fine-tune with dragoman, and return its target tokens a second."""
    settings |= {"batch_tokens": BATCH_TOKENS, "dropout": DROPOUT, "validations": 1, "optimizer": "adamw"}
    flags = ["--from=en", "--to=de", "--arch=transformer", "--device=cpu", f"--threads={options.threads}"]
    flags += [f"--init={options.model}", f"--steps={WARM_UP_STEPS + TIMED_STEPS}"]
    flags += [f"--set={name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        corpus = Path(scratch, "corpus")
        for language, side in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
            corpus.with_suffix(f".{language}").write_text("".join(f"{text}\n" for text in side), "utf-8")
        measure(*DRAGOMAN, "train", corpus, "-o", model, *flags)
        records = map(json.loads, (model / "log.jsonl").read_text().splitlines())
        return [record["tokens_per_second"] for record in records if record["event"] == "train"][-1]


def make_batches(pairs, tokenizer):
    """Return shuffled batches of examples. The mean of a batch's two padded sides has about `BATCH_TOKENS`."""
    examples = [tokenizer(PROMPT + source, text_target=target) for source, target in pairs]
    examples.sort(key=lambda example: (len(example["labels"]), len(example["input_ids"])))
    batches = [[]]
    for example in examples:
        if len(batches[-1]) * (len(example["labels"]) + len(example["input_ids"])) / 2 >= BATCH_TOKENS:
            batches.append([])
        batches[-1].append(example)
    random.Random(0).shuffle(batches)
    return batches


def pad(batch, name, padding):
    rows = [torch.tensor(example[name]) for example in batch]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)


class LowRank(torch.nn.Module):
    """A frozen layer with a trained update, as `peft` has it."""

    def __init__(self, frozen):
        super().__init__()
        self.frozen = frozen
        self.weight = frozen.weight  # T5 reads its type
        self.down = torch.nn.Linear(frozen.in_features, RANK, bias=False)
        self.up = torch.nn.Linear(RANK, frozen.out_features, bias=False)
        torch.nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.frozen(x) + self.up(self.down(x))


def adapt(model, batches):
    """Give the layers that dragoman adapts an update, and narrow the softmax. Return each token's place in that."""
    model.requires_grad_(False)
    for block in [*model.encoder.block[len(model.encoder.block) // 2 :], *model.decoder.block]:
        for name, layer in list(block.named_modules()):
            if isinstance(layer, torch.nn.Linear):
                block.set_submodule(name, LowRank(layer))
    tokens = torch.tensor(sorted({token for batch in batches for example in batch for token in example["labels"]}))
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight[tokens], requires_grad=False)
    return lambda labels: torch.where(labels == IGNORED_LABEL, labels, torch.searchsorted(tokens, labels))


def run_transformers(options, batches, precision, rank):
    """Fine-tune in a plain loop, which spares `transformers` its Trainer, and return its target tokens a second."""
    torch.set_num_threads(options.threads)
    model = AutoModelForSeq2SeqLM.from_pretrained(options.model, dropout_rate=DROPOUT).train()
    model.get_input_embeddings().requires_grad_(False)
    places_of = adapt(model, batches) if rank else torch.clone
    optimizer = torch.optim.AdamW((weight for weight in model.parameters() if weight.requires_grad), fused=True)

    def train(batches):
        for batch in batches:
            paddings = {"input_ids": model.config.pad_token_id, "attention_mask": 0, "labels": IGNORED_LABEL}
            inputs = {name: pad(batch, name, padding) for name, padding in paddings.items()}
            inputs["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(inputs["labels"])
            inputs["labels"] = places_of(inputs["labels"])
            with torch.autocast("cpu", enabled=precision == "bf16"):
                loss = model(**inputs).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return sum(len(example["labels"]) for batch in batches for example in batch)

    train(batches[-2:])
    started = time.perf_counter()
    return train(batches[:TIMED_STEPS]) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--precisions", nargs="+", default=["fp32", "bf16"])
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    pairs = random.Random(0).sample(list(read_pairs(options.corpus, "en", "de")), PAIRS)
    batches = make_batches(pairs, AutoTokenizer.from_pretrained(options.model))
    print(describe_processor())
    print("| Update | Precision | dragoman | transformers | Ratio |\n|---|---|--:|--:|--:|")
    for (update, rank), precision in product({"low rank": RANK, "all weights": 0}.items(), options.precisions):
        ours = run_dragoman(options, pairs, lora_rank=rank, precision=precision)
        theirs = run_transformers(options, batches, precision, rank)
        print(f"| {update} | {precision} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
