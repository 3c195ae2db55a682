"""What back-translation, several languages, pivots and transliteration gain. A model that is there is only scored."""

import argparse
import gzip
import json
import shutil
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure


class Bench:
    def __init__(self, arguments):
        self.data, self.work, self.threads = arguments.data, arguments.work, ("--threads", arguments.threads)
        self.work.mkdir(parents=True, exist_ok=True)

    def cut(self, corpus, name, languages, lines):
        for language in languages:
            text = gzip.decompress(Path(f"{corpus}.{language}.gz").read_bytes()).split(b"\n")[lines]
            (self.work / f"{name}.{language}").write_bytes(b"\n".join([*text, b""]))
        return self.work / name

    def train(self, name, minutes, *flags, arch="transformer"):
        if not (model := self.work / name).exists():
            cost = measure(*DRAGOMAN, "train", *flags, "--arch", arch, "--minutes", minutes, "-o", model, *self.threads)
            print(f"{name} took {cost.seconds:.0f} s and {cost.megabytes:,.0f} MB")
        return model

    def score(self, title, model, test, *flags):
        output = measure(*DRAGOMAN, "evaluate", model, test, "--json", *flags, *self.threads).output
        found = json.loads(output.splitlines()[-1])
        for direction, own in found.get("directions", {"": found}).items():
            astray = f", off target {own['off_target']:.1%}" if "off_target" in own else ""
            print(f"{title} {direction}: BLEU {own['bleu']:.2f}, chrF {own['chrf']:.2f}{astray}", flush=True)

    def mono(self):
        data = self.data / "multi30k" / "tok"
        pairs = self.cut(data / "train", "m5k", ["en", "de"], slice(5000))
        alone = pairs, "--from=en", "--to=de", "--pretokenized", "--dev", data / "val"
        both = *alone, "--mono", data / "mono.de.gz"
        runs = {"alone": alone, "mono": both}
        for name, flags in (
            runs | {"tagged": (*both, "--set=tag_synthetic=true"), "copied": (*both, "--set=copy_mono=true")}
        ).items():
            self.score(name, self.train(name, 20, *flags), data / "test2016")
        for name, flags in runs.items():
            self.score(f"phrases, {name}", self.train(f"phrases-{name}", 20, *flags, arch="phrase"), data / "test2016")

    def directions(self):
        data = self.data / "multi30k" / "tok"
        flags = data / "train", "--directions=en:de,de:en,en:fr,fr:en", "--pretokenized", "--dev", data / "val"
        model, test, zero_shot = self.train("several", 30, *flags), data / "test2016", ("--from=de", "--to=fr")
        self.score("30 minutes", model, test)
        self.score("through English", model, test, *zero_shot, "--then", model)
        plain = self.train("unbridged", 5, *flags, "--set=bridge_share=0")
        self.score("5 minutes without bridges", plain, test, "--to=fr")
        self.score("the same, through English", plain, test, *zero_shot, "--then", plain)
        self.score("the same, free to write any subword", self.unrestricted(plain), test, *zero_shot)

    def unrestricted(self, model):
        """A copy that takes every subword to be one of each language's."""
        copy = shutil.copytree(model, f"{model}-unrestricted", dirs_exist_ok=True)
        text = json.loads((path := Path(copy, "text.json")).read_bytes())
        text["by_language"] = dict.fromkeys(text["by_language"], text["target_pieces"])
        path.write_text(json.dumps(text))
        return copy

    def pivot(self):
        data = self.data / "bible-en-hi-gu"
        cuts = {("en", "gu"): slice(1000), ("en", "hi"): slice(1000, 14906), ("hi", "gu"): slice(14906, 28812)}
        corpora = {pair: self.cut(data / "train", "".join(pair), pair, lines) for pair, lines in cuts.items()}

        def train(name, minutes, pair, *flags):
            return self.train(name, minutes, "--from", pair[0], "--to", pair[1], "--dev", data / "dev", *flags)

        direct, first, second = (
            train("-".join(pair), 12 if pair == ("en", "gu") else 6, pair, own) for pair, own in corpora.items()
        )
        self.score("direct", direct, data / "test")
        self.score("pivoting", first, data / "test", "--then", second)
        for name, flags in {"via": (), "via-transliterated": ("--set=transliteration=gujarati",)}.items():
            model = train(name, 12, ("en", "gu"), *corpora.values(), "--via=hi", *flags)
            self.score(name, model, data / "test", "--from=en", "--to=gu")

    def iso9(self):
        data = self.data / "tatoeba-en-ru"
        for source, target in (("en", "ru"), ("ru", "en")):
            for scheme in ("none", "iso9"):
                flags = "--from", source, "--to", target, "--dev", data / "dev", f"--set=transliteration={scheme}"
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
    getattr(Bench(arguments), arguments.part)()


if __name__ == "__main__":
    main()
