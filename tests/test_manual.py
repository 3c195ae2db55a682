"""The commands and the code of the README, the tutorial and the page on extending, run as they stand but briefly."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from xml.sax.saxutils import escape

import docx
import pytest
import torch
from toy import backwards, make_pairs, start

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS
from dragoman.models.lm import LanguageNetworkSettings, build_language_network

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
TESTED_APART = ["pip install .", "make demo", "make test"]


def blocks_of(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write_memory(path, pairs):
    units = (zip(("en", "de", "fr"), (*pair, backwards(pair[0])), strict=True) for pair in pairs)
    variants = ("".join(f'<tuv xml:lang="{tag}"><seg>{escape(text)}</seg></tuv>' for tag, text in own) for own in units)
    body = "".join(f"<tu>{own}</tu>" for own in variants)
    path.write_text(f'<tmx version="1.4"><header srclang="en"/><body>{body}</body></tmx>', "utf-8")


@pytest.fixture
def follow(cli, tmp_path, monkeypatch, pretrained):
    """Runs a page in a folder that has the files which it names, and gives what was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_memory(Path("memory.tmx"), make_pairs(300))
    write_memory(Path("test.tmx"), test := make_pairs(20, seed=1))
    Path("test.tsv").write_text("\n".join(map("\t".join, test)), "utf-8")
    Path("news.de").write_text("\n".join(target for _, target in make_pairs(50, seed=2)), "utf-8")
    Path("terms.csv").write_text("en,de\ndoor,Tor\n")
    Path("messages.po").write_text('msgid "The file %s is saved."\nmsgstr ""\n')
    (manual := docx.Document()).add_paragraph("The door is open.")
    manual.save("manual.docx")

    def run(line, servers):
        words = shlex.split(line := re.sub(r"--minutes \d+", "--minutes 0.04", line))
        if words[:2] == ["dragoman", "serve"]:
            server = servers.enter_context(start(*words[1:], "--port=0", text=True))
            servers.callback(server.kill)
            run.address = next(filter(None, (re.search(r"127\.0\.0\.1:\d+", own) for own in server.stderr)))[0]
            return ""
        if words[0] == "dragoman":
            outcome = cli(*words[1:])
            assert outcome.status == 0, outcome.err
            return outcome.out
        if words[0] == "curl":
            if not shutil.which("curl"):
                pytest.skip("needs curl")
            line = line.replace("127.0.0.1:5000", run.address)
        return subprocess.run(line, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout

    def follow(page):
        printed = []
        with ExitStack() as servers:
            for language, code in blocks_of(page):
                if language == "python":
                    exec(code, {})
                    continue
                for line in code.replace("google-t5/t5-small", str(pretrained("t5"))).splitlines():
                    if (command := line.partition("  #")[0].strip()) not in TESTED_APART:
                        printed.append(run(command, servers))
        return "".join(printed)

    return follow


def test_the_readme_can_be_followed_from_top_to_bottom(follow):
    assert "BLEU" in follow("README.md")
    assert "Tor" in docx.Document("Handbuch.docx").paragraphs[0].text


def test_the_tutorial_can_be_followed_from_top_to_bottom(follow, monkeypatch):
    monkeypatch.setattr(
        "dragoman.workflows.auto._MIN_SECONDS_FOR_BOTH", 0
    )  # so that the default is a hybrid, as it is in ten minutes
    assert re.search(r'"translatedText":"[^"]*Stammbaum', follow("docs/tutorial.md"))
    assert "Datei" in Path("de.po").read_text("utf-8") and Path("en-de/phrases").is_dir()


@pytest.fixture(scope="module")
def package_index(tmp_path_factory):
    """Skips where there is none. It asks for another's package, so that no fault of ours can cause the skip."""
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=0", "hatchling"]
    if subprocess.run(command, cwd=tmp_path_factory.mktemp("index"), capture_output=True).returncode:
        pytest.skip("needs a package index")


def test_the_installed_package_has_every_file_and_runs_outside_the_checkout(tmp_path, package_index):
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--retries=0", "-t", tmp_path, ROOT]
    installing = subprocess.run(command, capture_output=True, text=True)
    assert installing.returncode == 0, installing.stderr
    ours, installed = (
        {path.relative_to(folder) for path in (folder / "dragoman").rglob("*.*") if path.parent.name != "__pycache__"}
        for folder in (ROOT / "src", tmp_path)
    )
    assert installed == ours
    helped = subprocess.run([sys.executable, "-m", "dragoman", "--help"], cwd=tmp_path, capture_output=True, text=True)
    assert "translate" in helped.stdout


def test_the_demo_trains_translates_and_scores(tmp_path, package_index):
    command = [sys.executable, ROOT / "examples/demo/main.py", tmp_path, "--minutes=0.03"]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PIP_RETRIES": "0"})
    assert run.returncode == 0 and "BLEU" in run.stdout, run.stderr


@pytest.fixture
def extensions(phrase_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("quick").symlink_to(phrase_model)
    exec("\n".join(code for _, code in blocks_of("docs/extending.md")), names := {})
    return names


@torch.no_grad()
def test_the_mixer_of_the_manual_steps_as_it_is_forced(extensions):
    network = build_language_network("conv", LanguageNetworkSettings(width=8, heads=2), torch.ones(12)).eval()
    network.stack.mixers[1] = extensions["Shift"](8)
    network.readout.weight.normal_()
    words, state = [5, 9, 4, 11], network.start(sources := Ragged.from_rows([[4]]))
    steps = itertools.pairwise([BOS, *words, EOS])
    total = sum(float(network.step(state, torch.tensor([[before]]))[0, 0, word]) for before, word in steps)
    assert total == pytest.approx(float(network.force(sources, Ragged.from_rows([words]))), abs=1e-3)


def test_the_feature_of_the_manual_counts_what_it_says(extensions):
    (candidates,) = extensions["translator"].nbest(["red red car red"], 20)
    counts = [sum(one == other for one, other in itertools.pairwise(own.text.split())) for own in candidates]
    assert [own.features["Stutter0"] for own in candidates] == [(count,) for count in counts] and len(set(counts)) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], path
