"""Target tokens a second in training, beside eole, on the same subwords, model, batches and optimiser."""

import argparse
import json
import re
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.api.arguments import read_pairs
from dragoman.engines.neural.folder import read_neural_manifest, read_pipeline

# The small Transformer of Wu et al. (2021).
LAYERS = 4
WIDTH = 128
HEADS = 4
FEED_FORWARD = 256
MERGES = 10_000
BATCH_TOKENS = 2048
DROPOUT = 0.1
LABEL_SMOOTHING = 0.1
LEARNING_RATE = 0.001
REPORT_EVERY = 20  # as in dragoman's log. The first report holds the start-up, and is left out for both


def run_dragoman(corpus: Path, model: Path, steps: int, threads: int) -> tuple[float, float]:
    """Train with dragoman, and return its target tokens a second and its peak megabytes."""
    settings = {
        "encoder_layers": LAYERS,
        "decoder_layers": LAYERS,
        "width": WIDTH,
        "heads": HEADS,
        "feed_forward": FEED_FORWARD,
        "merges": MERGES,
        "subword_threshold": 1,
        "batch_tokens": BATCH_TOKENS,
        "dropout": DROPOUT,
        "label_smoothing": LABEL_SMOOTHING,
        "optimizer": "adamw",
        "learning_rate": LEARNING_RATE,
        "embedding_learning_rate": LEARNING_RATE,
        "precision": "fp32",
    }
    flags = ["--from=en", "--to=de", "--pretokenized", "--arch=transformer", "--device=cpu"]
    flags += [f"--steps={steps}", f"--threads={threads}"]
    flags += [f"--set={name}={value}" for name, value in settings.items()]
    cost = measure(*DRAGOMAN, "train", corpus, "-o", model, *flags)
    records = map(json.loads, (model / "log.jsonl").read_text().splitlines())
    speeds = [record["tokens_per_second"] for record in records if record["event"] == "train"]
    return statistics.median(speeds[1:]), cost.megabytes


def write_subwords(corpus: Path, model: Path, folder: Path) -> None:
    """Write the corpus as `model` segments it, with each subword's id for its name, and vocabularies for eole."""
    pipeline = read_pipeline(model, read_neural_manifest(model))
    pairs = [pipeline.encode_pair(source, target) for source, target in read_pairs(corpus, "en", "de")]
    sources, targets = zip(*pairs, strict=True)
    for name, rows in {"source": sources, "target": targets, "joint": sources + targets}.items():
        (folder / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
        counts = Counter(token for row in rows for token in row)
        (folder / f"{name}.vocab").write_text("".join(f"{token}\t{count}\n" for token, count in counts.most_common()))


def run_eole(eole: Path, folder: Path, steps: int, threads: int, *, joint: bool) -> tuple[float, float]:
    """Train with eole, and return its target tokens a second and its peak megabytes.

    With `joint`, one embedding table is tied three ways. Without, the softmax covers the target's subwords alone.
    """
    config = {
        "data": {"corpus": {"path_src": str(folder / "source"), "path_tgt": str(folder / "target")}},
        "src_vocab": str(folder / ("joint.vocab" if joint else "source.vocab")),
        "tgt_vocab": str(folder / ("joint.vocab" if joint else "target.vocab")),
        "share_vocab": joint,
        "report_every": REPORT_EVERY,
        "seed": 1,
        "model": {
            "architecture": "transformer",
            "layers": LAYERS,
            "hidden_size": WIDTH,
            "heads": HEADS,
            "transformer_ff": FEED_FORWARD,
            "share_embeddings": joint,
            "share_decoder_embeddings": True,
            "generator_bias": False,
            "embeddings": {"word_vec_size": WIDTH, "position_encoding_type": "SinusoidalConcat"},
        },
        "training": {
            "model_path": tempfile.mkdtemp(dir=folder),
            "train_steps": steps,
            "batch_type": "tokens",
            "batch_size": BATCH_TOKENS,
            "normalization": "tokens",
            "bucket_size": 32768,
            "optim": "adamw",
            "learning_rate": LEARNING_RATE,
            "param_init_method": "xavier_uniform",
            "compute_dtype": "fp32",
            "dropout": [DROPOUT],
            "label_smoothing": LABEL_SMOOTHING,
            # Work that dragoman does not do is turned off.
            "attention_dropout": [0.0],
            "max_grad_norm": 0,
            "log_attention_entropy": False,
            "num_workers": 0,
            "self_attn_backend": "pytorch",
        },
    }
    (folder / "eole.yaml").write_text(json.dumps(config))  # JSON is YAML
    environment = {"OMP_NUM_THREADS": str(threads), "CUDA_VISIBLE_DEVICES": ""}
    cost = measure(eole, "train", "-config", folder / "eole.yaml", **environment)
    speeds = [float(speed) for speed in re.findall(r"/ *(\d+) tok/s", cost.output)]
    return statistics.median(speeds[1:]), cost.megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the prefix of tokenised .en and .de files")
    parser.add_argument("--eole", type=Path, required=True, help="eole's executable")
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()

    print(describe_processor())
    print("| Threads | Toolkit | Target tokens/s | dragoman's ratio | Peak MB |\n|---|---|---|---|---|")
    for threads in arguments.threads:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            results = {"dragoman": run_dragoman(arguments.corpus, folder / "model", arguments.steps, threads)}
            write_subwords(arguments.corpus, folder / "model", folder)
            for label, joint in {"eole, one tied table": True, "eole, a table a side": False}.items():
                results[label] = run_eole(arguments.eole, folder, arguments.steps, threads, joint=joint)
        for label, (speed, megabytes) in results.items():
            ratio = results["dragoman"][0] / speed
            print(f"| {threads} | {label} | {speed:,.0f} | {ratio:.2f} | {megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
