"""One rule for every command that writes: a fault or a refusal leaves every file whole, old or new."""

import random
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from faults import STAGES, FailingDisk, snapshot
from toy import TINY_FLAGS, make_pairs, run_cli, write_sides

from dragoman import Translation, load
from dragoman.cli.app import app

TINY = " ".join(TINY_FLAGS)
CORPUS = "train --dev dev --from en --to de"
HYBRID = f"{CORPUS} {TINY} --set forward=nbest --set rnn=nbest --set feature_width=4 --set rescored=2 --set restarts=0"
HYBRID += " --set tuning_nbest=3 --set split_by_order=true --set beam=5 --arch phrase"
LM = "lm train train.de --arch conv --set width=8 --set layers=1"
PO = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\n'
PO += 'msgid "Yes"\nmsgstr "{}"\n\nmsgid "{}"\nmsgstr ""\n'

PREPARATION = [
    f"train {CORPUS} {TINY} --steps 2 -o network",
    f"train {CORPUS} --arch phrase --set beam=5 --set restarts=0 --set tuning_nbest=3 --steps 1 -o phrases",
    f"train {HYBRID} --steps 1 -o hybrid",
    f"{LM} --steps 2 -o neural-lm",
    "lm train train.de --order 2 -o ngrams",
    "bpe learn train.en --merges 20 -o codes",
    "translate phrases dev.en --nbest 2 -o dev.nbest",
    "tokenize network dev.en -o dev.tokens",
    "learn phrases few",
    f"train {CORPUS} {TINY} --arch guided --set restarts=0 --set tuning_nbest=3 --set beam=1 --steps 1 -o guided",
]
# Each replaces the file `old`, or one that is named like it, and takes --force for that.
REPLACING = [
    "translate phrases dev.en -o old",
    "translate phrases dev.en --lattices old",
    "translate phrases site/a.md -o old",
    "translate phrases site -o mirror",
    "rescore ngrams dev.en dev.nbest -o old",
    "rescore ngrams dev.en dev.nbest --reference dev.de --weights old",
    "tokenize phrases dev.en -o old",
    "detokenize network dev.en dev.tokens -o old",
    "align dev --from en --to de -o old",
    "pairs dev.en dev.de --from en --to de -o old.tsv",
    "transliterate iso9 dev.en -o old",
    "bpe learn train.en --merges 5 -o old",
    "bpe apply codes dev.en -o old",
    "bpe undo dev.en -o old",
    "lm train train.de --order 2 -o old.arpa",
    "lm score ngrams dev.de -o old",
    "lm sample neural-lm -n 1 --max-tokens 3 -o old",
    "export ngrams --format arpa -o old.arpa",
    "export phrases --format tmx -o old",
    "plot curves network -o old.svg",
    "plot attention network Yes -o old.svg",
    "plot weights hybrid -o old.svg",
]
OTHERS = [
    "translate phrases site/new.pot -o mirror/new.po",
    "translate phrases site --in-place",
    "export network --format ctranslate2 -o new",
    "export phrases --format moses -o new",
    "export phrases --format dragoman -o new",
    "backtranslate phrases dev.en -o new",
    "learn phrases dev -o new",
    "lm train train.de --order 2 -o new",
    PREPARATION[0].replace("--steps 2", "--steps 3"),
    PREPARATION[1].replace("--steps 1", "--steps 2"),
    PREPARATION[2].replace("--steps 1", "--steps 2"),
    PREPARATION[3].replace("--steps 2", "--steps 3"),
    PREPARATION[-1].replace("--steps 1", "--steps 2"),
    "tune guided dev --set match_guides=2",
    "tune phrases train --steps 1 --set restarts=0",
    "tune phrases dev --steps 1 -o new",
    "tune hybrid dev --steps 1",
    "tune network few --with ngrams --steps 1 --set restarts=0 --set tuning_nbest=2",
]
REFUSED = [
    *REPLACING,
    *(f"{command} --force --encoding none" for command in REPLACING if "dev" in command),
    "translate phrases dev.en -o dev.en --force",
    "translate phrases dev.en --glossary terms.csv -o terms.csv --force",
    "translate phrases dev.en -o phrases/weights.json",
    "translate phrases site -o site --force",
    "translate phrases site --in-place --beam 0",
    "translate missing site -o new",
    "bpe apply codes dev.en -o codes --force",
    "export network --format ctranslate2 -o phrases",
    "export network --format moses -o new",
    "export hybrid --format ctranslate2 -o new",
    "backtranslate phrases dev.en -o dev",
    "lm train train.de -o network",
    f"{LM} --steps 3 --seed 2 -o neural-lm",
    f"{LM} --steps 3 -o ngrams",
    f"train {CORPUS} --steps 3 -o site",
    f"train {CORPUS} --steps 3 --set dropout=7 -o new",
    f"train {CORPUS} --arch phrase -o network",
    *(f"{command} --seed 2" for command in PREPARATION[:3]),
    "learn phrases dev -o site",
    "learn phrases missing -o new",
    "learn network site/new.pot",
    "learn ngrams dev",
    "export network --format tmx -o new",
    "tune network dev",
    "tune phrases dev -o site",
    "tune phrases dev --set width=3",
    "tune phrases endless -o new",
    "tune hybrid few",
    "tune guided few",
    "export guided --format ctranslate2 -o new",
    "tune hybrid dev --set unit_bag=nbest",
    "tune network dev --with phrases",
]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A folder with a model of each kind, their inputs, and files of somebody's at the places of the outputs."""
    folder = tmp_path_factory.mktemp("prepared")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, count in (("train", 120), ("dev", 60), ("few", 5)):
            write_sides(Path(name), make_pairs(count, seed=count))
        write_sides(Path("endless"), [("a " * 400, "b " * 400)])
        for command in PREPARATION:
            run_cli(*shlex.split(command))
        files = {"site/a.md": "Red car\n", "site/b.html": "<p>Stop</p>", "site/new.pot": PO.format("", "Stop")}
        files |= {"mirror/a.md": "Geprüft\n", "mirror/new.po": PO.format("Jawohl", "Hi"), "terms.csv": "en,de\nred,rot"}
        for name, text in (files | dict.fromkeys(("old", "old.arpa", "old.svg", "old.tsv"), "Somebody's work")).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text, "utf-8")
    return folder


@pytest.fixture
def fresh_copy(prepared, tmp_path, monkeypatch):
    """Gives a function that makes a new copy of the prepared folder the working one."""

    def copy():
        folder = shutil.copytree(prepared, tmp_path / str(len(list(tmp_path.iterdir()))))
        monkeypatch.chdir(folder)
        return folder

    return copy


def run_on(disk, cli, command):
    with pytest.MonkeyPatch.context() as patch:
        disk.install(patch)
        return cli(*shlex.split(command))


def test_every_command_with_an_output_is_tried():
    def with_outputs(group, prefix=""):
        for name, command in group.commands.items():
            if hasattr(command, "commands"):
                yield from with_outputs(command, f"{name} ")
            elif any("--output" in parameter.opts for parameter in command.params):
                yield f"{prefix}{name} "

    names = list(with_outputs(typer.main.get_command(app)))
    assert len(names) > 15
    for commands in (REPLACING + OTHERS, REFUSED):
        assert [name for name in names if not any(command.startswith(name) for command in commands)] == []


@pytest.mark.parametrize("command", [*(f"{command} --force" for command in REPLACING), *OTHERS])
def test_a_fault_at_any_write_leaves_every_file_whole(cli, fresh_copy, command):
    unbroken = FailingDisk(fresh_copy())
    outcome = run_on(unbroken, cli, command)
    assert outcome.status == 0 and unbroken.writes, outcome.err
    rng = random.Random(command)
    is_slow = command.startswith(("train", "tune", "plot", LM))
    faults = 0
    for failing_write in range(1, unbroken.writes + 1):
        for stage in [rng.choice(STAGES)] if is_slow else STAGES:
            disk = FailingDisk(fresh_copy(), failing_write, stage)
            before = snapshot(disk.folder)
            outcome = run_on(disk, cli, command)
            if disk.at_fault is None:  # no later file is written or renamed
                continue
            faults += 1
            assert outcome.status == 2 and "No space left" in outcome.err, (failing_write, stage, outcome.err)
            after = snapshot(disk.folder)
            for path, old in before.items():
                assert after[path] == old or after[path] in disk.complete_contents, (failing_write, stage, path)
                killed = disk.at_fault[path]
                if path.name == "log.jsonl":  # it is appended to, and its readers pass over an unfinished line
                    killed = killed[: killed.rfind(b"\n") + 1]
                assert killed == old or killed in disk.complete_contents, (failing_write, stage, path)
    assert faults


@pytest.mark.parametrize("command", REFUSED)
def test_a_refused_command_changes_no_byte(cli, fresh_copy, command):
    folder = fresh_copy()
    for lock in list(folder.rglob(".lock")):
        lock.unlink()
    before = snapshot(folder), sorted(folder.rglob("*"))
    outcome = cli(*shlex.split(command))
    assert outcome.status == 2 and outcome.err.count("Error: ") == 1, outcome.err
    assert (snapshot(folder), sorted(folder.rglob("*"))) == before


@pytest.mark.parametrize("deleted", ["forward/checkpoint.safetensors", "corpus.safetensors"])
def test_a_hybrid_that_cannot_train_further_is_refused_untouched_and_can_still_be_tuned(cli, fresh_copy, deleted):
    folder = fresh_copy()
    (folder / "hybrid" / deleted).unlink()
    before = snapshot(folder)
    assert cli(*shlex.split(PREPARATION[2].replace("--steps 1", "--steps 5"))).status == 2
    assert snapshot(folder) == before
    assert cli(*shlex.split(PREPARATION[2])).status == 0
    assert cli("tune", "hybrid", "dev", "--steps=1").status == 0


@pytest.mark.parametrize("stage", STAGES)
def test_translating_in_place_and_repeating_it_after_any_fault_equals_one_run(cli, fresh_copy, monkeypatch, stage):
    def site():
        return {path.name: content for path, content in snapshot("site").items()}

    def reverse(texts, *_, **__):
        return [[Translation(text[::-1] + "x", 0.0, 0.0)] for text in texts]

    monkeypatch.setattr(type(load(fresh_copy() / "phrases")), "nbest", staticmethod(reverse))
    command = "translate phrases site --in-place"
    unbroken = FailingDisk(fresh_copy())
    run_on(unbroken, cli, command)
    expected = site()
    assert expected["a.md"] == b"rac deRx\n"
    assert cli(*shlex.split(command)).status == 0 and site() == expected
    for failing_write in range(1, unbroken.writes + 1):
        disk = FailingDisk(fresh_copy(), failing_write, stage)
        run_on(disk, cli, command)
        killed = fresh_copy()  # at another place, so that only what the folder itself records can help
        for path, content in disk.at_fault.items():
            if path.is_relative_to(disk.folder / "site") and path.suffix != ".partial":
                copy = killed / path.relative_to(disk.folder)
                copy.parent.mkdir(exist_ok=True)
                copy.write_bytes(content)
        assert cli(*shlex.split(command)).status == 0 and site() == expected, failing_write
