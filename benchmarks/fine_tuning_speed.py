"""Target tokens a second in fine-tuning T5 from English to German, beside `transformers` making the same update.

Both train every weight but the embeddings with AdamW and dropout, on batches of sentences of like length.
"""

import argparse
import json
import random
import tempfile
import time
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


def run_dragoman(options, **settings):
    """Fine-tune with dragoman, and return its target tokens a second."""
    settings |= {"batch_tokens": BATCH_TOKENS, "dropout": DROPOUT, "validations": 1}
    flags = ["--from=en", "--to=de", "--arch=transformer", "--device=cpu", f"--threads={options.threads}"]
    flags += [f"--init={options.model}", f"--steps={WARM_UP_STEPS + TIMED_STEPS}"]
    flags += [f"--set={name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        measure(*DRAGOMAN, "train", options.corpus, "-o", model, *flags)
        records = map(json.loads, (model / "log.jsonl").read_text().splitlines())
        return [record["tokens_per_second"] for record in records if record["event"] == "train"][-1]


def make_batches(corpus, tokenizer):
    """Return shuffled batches of examples. The mean of a batch's two padded sides has about `BATCH_TOKENS`."""
    examples = [tokenizer(PROMPT + source, text_target=target) for source, target in read_pairs(corpus, "en", "de")]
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


def run_transformers(options, batches, precision):
    """Fine-tune in a plain loop, which spares `transformers` its Trainer, and return its target tokens a second."""
    torch.set_num_threads(options.threads)
    model = AutoModelForSeq2SeqLM.from_pretrained(options.model, dropout_rate=DROPOUT).train()
    model.get_input_embeddings().requires_grad_(False)
    optimizer = torch.optim.AdamW((weight for weight in model.parameters() if weight.requires_grad), fused=True)

    def train(batches):
        for batch in batches:
            paddings = {"input_ids": model.config.pad_token_id, "attention_mask": 0, "labels": IGNORED_LABEL}
            with torch.autocast("cpu", enabled=precision == "bf16"):
                loss = model(**{name: pad(batch, name, padding) for name, padding in paddings.items()}).loss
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
    batches = make_batches(options.corpus, AutoTokenizer.from_pretrained(options.model))
    print(describe_processor())
    print("| Precision | dragoman | transformers | Ratio |\n|---|--:|--:|--:|")
    for precision in options.precisions:
        ours = run_dragoman(options, lora_rank=0, precision=precision)
        theirs = run_transformers(options, batches, precision)
        print(f"| {precision} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
