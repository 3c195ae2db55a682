"""What back-translation, several languages, pivots and transliteration gain. A model that is there is only scored."""

import argparse
import gzip
import json
import shutil
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure


class Benchmark:
    """The four experiments, and the commands that they share."""

    def __init__(self, data, work, threads):
        self.data = data
        self.work = work
        self.thread_flags = ["--threads", threads]
        work.mkdir(parents=True, exist_ok=True)

    def write_slice(self, corpus, name, languages, lines):
        """Copy the slice `lines` of a gzipped corpus to the work folder, and return the copy's prefix."""
        for language in languages:
            text = gzip.decompress(Path(f"{corpus}.{language}.gz").read_bytes()).split(b"\n")[lines]
            (self.work / f"{name}.{language}").write_bytes(b"\n".join([*text, b""]))
        return self.work / name

    def train(self, name, minutes, *flags, arch="transformer"):
        """Train a model unless it exists, and return its folder."""
        model = self.work / name
        if not model.exists():
            options = ["--arch", arch, "--minutes", minutes, "-o", model, *self.thread_flags]
            cost = measure(*DRAGOMAN, "train", *flags, *options)
            print(f"{name} took {cost.seconds:.0f} s and {cost.megabytes:,.0f} MB")
        return model

    def score(self, title, model, test, *flags):
        """Print a model's scores in each direction of the test set."""
        output = measure(*DRAGOMAN, "evaluate", model, test, "--json", *flags, *self.thread_flags).output
        report = json.loads(output.splitlines()[-1])
        for direction, scores in report.get("directions", {"": report}).items():
            off_target = f", off target {scores['off_target']:.1%}" if "off_target" in scores else ""
            print(f"{title} {direction}: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}{off_target}", flush=True)

    def mono(self):
        """Measure what monolingual German adds to 5,000 pairs, in each engine."""
        data = self.data / "multi30k" / "tok"
        pairs = self.write_slice(data / "train", "m5k", ["en", "de"], slice(5000))
        alone = [pairs, "--from=en", "--to=de", "--pretokenized", "--dev", data / "val"]
        with_mono = [*alone, "--mono", data / "mono.de.gz"]
        runs = {
            "alone": alone,
            "mono": with_mono,
            "tagged": [*with_mono, "--set=tag_synthetic=true"],
            "copied": [*with_mono, "--set=copy_mono=true"],
        }
        for name, flags in runs.items():
            self.score(name, self.train(name, 20, *flags), data / "test2016")
        for name in ("alone", "mono"):
            model = self.train(f"phrases-{name}", 20, *runs[name], arch="phrase")
            self.score(f"phrases, {name}", model, data / "test2016")

    def directions(self):
        """Compare zero-shot translation with pivoting, with and without online back-translation."""
        data = self.data / "multi30k" / "tok"
        test = data / "test2016"
        flags = [data / "train", "--directions=en:de,de:en,en:fr,fr:en", "--pretokenized", "--dev", data / "val"]
        zero_shot = ["--from=de", "--to=fr"]
        model = self.train("several", 30, *flags)
        self.score("30 minutes", model, test)
        self.score("through English", model, test, *zero_shot, "--then", model)
        plain = self.train("unbridged", 5, *flags, "--set=bridge_share=0")
        self.score("5 minutes without bridges", plain, test, "--to=fr")
        self.score("the same, through English", plain, test, *zero_shot, "--then", plain)
        self.score("the same, free to write any subword", self.unrestricted_copy(plain), test, *zero_shot)

    def unrestricted_copy(self, model):
        """Return a copy of a multilingual model that may write any subword in any language."""
        copy = shutil.copytree(model, f"{model}-unrestricted", dirs_exist_ok=True)
        path = Path(copy, "text.json")
        text = json.loads(path.read_bytes())
        text["by_language"] = dict.fromkeys(text["by_language"], text["target_pieces"])
        path.write_text(json.dumps(text))
        return copy

    def pivot(self):
        """Compare ways to reach Gujarati through Hindi with training on the few direct pairs."""
        data = self.data / "bible-en-hi-gu"
        slices = {("en", "gu"): slice(1000), ("en", "hi"): slice(1000, 14906), ("hi", "gu"): slice(14906, 28812)}
        corpora = {pair: self.write_slice(data / "train", "".join(pair), pair, lines) for pair, lines in slices.items()}

        def train(name, minutes, source, target, *flags):
            return self.train(name, minutes, "--from", source, "--to", target, "--dev", data / "dev", *flags)

        direct = train("en-gu", 12, "en", "gu", corpora["en", "gu"])
        to_pivot = train("en-hi", 6, "en", "hi", corpora["en", "hi"])
        from_pivot = train("hi-gu", 6, "hi", "gu", corpora["hi", "gu"])
        self.score("direct", direct, data / "test")
        self.score("pivoting", to_pivot, data / "test", "--then", from_pivot)
        for name, flags in {"via": [], "via-transliterated": ["--set=transliteration=gujarati"]}.items():
            model = train(name, 12, "en", "gu", *corpora.values(), "--via=hi", *flags)
            self.score(name, model, data / "test", "--from=en", "--to=gu")

    def iso9(self):
        """Measure what transliterating Russian into Latin letters changes, in both directions."""
        data = self.data / "tatoeba-en-ru"
        for source, target in (("en", "ru"), ("ru", "en")):
            for scheme in ("none", "iso9"):
                flags = ["--from", source, "--to", target, "--dev", data / "dev", f"--set=transliteration={scheme}"]
                name = f"{source}-{target}-{scheme}"
                self.score(name, self.train(name, 4, data / "train", *flags), data / "test")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["mono", "directions", "pivot", "iso9"])
    parser.add_argument("data", type=Path, help="the folder that holds multi30k, bible-en-hi-gu and tatoeba-en-ru")
    parser.add_argument("work", type=Path, help="a folder for the models")
    parser.add_argument("--threads", default="1")
    arguments = parser.parse_args()
    print(describe_processor())
    benchmark = Benchmark(arguments.data, arguments.work, arguments.threads)
    getattr(benchmark, arguments.part)()


if __name__ == "__main__":
    main()
