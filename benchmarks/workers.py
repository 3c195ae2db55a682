"""One process with a thread for each core, against torchrun with a process for each, on the same batches."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="tokenised English and German")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--batch-tokens", type=int, nargs="+", default=[2000, 8000])
    arguments = parser.parse_args()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
    torchrun += [f"--nproc-per-node={arguments.cores}", "-m", "dragoman"]
    commands = {
        "threads": [*DRAGOMAN, "train", f"--threads={arguments.cores}"],
        "processes": [*torchrun, "train", "--threads=1"],
    }

    print(describe_processor())
    for tokens in arguments.batch_tokens:
        settings = {"width": 128, "encoder_layers": 4, "decoder_layers": 3, "batch_tokens": tokens}
        flags = ["--from=en", "--to=de", "--pretokenized", f"--steps={max(200_000 // tokens, 40)}"]
        flags += [f"--set={name}={value}" for name, value in settings.items()]
        speeds: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                with tempfile.TemporaryDirectory() as folder:
                    measure(*command, arguments.corpus, *flags, "-o", folder)
                    log = map(json.loads, Path(folder, "log.jsonl").read_text().splitlines())
                    reports = [entry for entry in log if entry["event"] == "train"]
                speeds[name] += [report["tokens_per_second"] for report in reports[1:]]  # the first has the start-up
        threads = statistics.median(speeds["threads"])
        processes = statistics.median(speeds["processes"])
        print(f"{tokens:,} a batch: threads {threads:,.0f}/s, processes {processes:,.0f}/s; {processes / threads:.2f}")


if __name__ == "__main__":
    main()
