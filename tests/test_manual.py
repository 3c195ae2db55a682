"""The commands and the code of the README, the tutorial and the page on extending, run as they stand but briefly."""

import importlib.util
import io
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
TESTED_APART = ["pip install .", "make demo", "make quick", "make test"]


def code_blocks(page):
    """Return the language and the code of each block of shell or Python on a page."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write_tmx(path, pairs):
    units = []
    for english, german in pairs:
        texts = {"en": english, "de": german, "fr": backwards(english)}
        variants = [f'<tuv xml:lang="{tag}"><seg>{escape(text)}</seg></tuv>' for tag, text in texts.items()]
        units.append(f"<tu>{''.join(variants)}</tu>")
    path.write_text(f'<tmx version="1.4"><header srclang="en"/><body>{"".join(units)}</body></tmx>', "utf-8")


@pytest.fixture
def named_files(tmp_path, monkeypatch):
    """Work in a folder that has the files which the pages name."""
    monkeypatch.chdir(tmp_path)
    test_pairs = make_pairs(20, seed=1)
    write_tmx(Path("memory.tmx"), make_pairs(300))
    write_tmx(Path("test.tmx"), test_pairs)
    Path("test.tsv").write_text("\n".join(map("\t".join, test_pairs)), "utf-8")
    Path("news.de").write_text("\n".join(target for _, target in make_pairs(50, seed=2)), "utf-8")
    Path("terms.csv").write_text("en,de\ndoor,Tor\n")
    Path("messages.po").write_text('msgid "The file %s is saved."\nmsgstr ""\n')
    Path("reviewed.po").write_text(
        'msgid ""\nmsgstr "Language: de"\n\nmsgid "The file %s is saved."\nmsgstr "Die Datei %s wurde gespeichert."\n'
    )
    manual = docx.Document()
    manual.add_paragraph("The door is open.")
    manual.save("manual.docx")


@pytest.fixture
def follow(cli, named_files, monkeypatch, pretrained):
    """Give a function that runs a page's commands and code, and returns what was printed."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server_address = None

    def run(line, servers, pipes_in_shell):
        nonlocal server_address
        line = re.sub(r"--minutes \d+", "--minutes 0.04", line)
        words = shlex.split(line)
        if words[0] == "echo" and words[2] == "|" and not pipes_in_shell:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{words[1]}\n".encode())))
            words = words[3:]
        if words[:2] == ["dragoman", "serve"]:
            server = servers.enter_context(start(*words[1:], "--port=0", text=True))
            servers.callback(server.kill)
            addresses = (re.search(r"127\.0\.0\.1:\d+", message) for message in server.stderr)
            server_address = next(filter(None, addresses))[0]
            return ""
        if words[0] == "dragoman":
            outcome = cli(*words[1:])
            assert outcome.status == 0, outcome.err
            return outcome.out
        if words[0] == "curl":
            if not shutil.which("curl"):
                pytest.skip("needs curl")
            line = line.replace("127.0.0.1:5000", server_address)
        return subprocess.run(line, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout

    def follow_page(page, *, pipes_in_shell):
        printed = []
        with ExitStack() as servers:
            for language, code in code_blocks(page):
                if language == "python":
                    exec(code, {})
                    continue
                for line in code.replace("google-t5/t5-small", str(pretrained("t5"))).splitlines():
                    command = line.partition("  #")[0].strip()
                    if command not in TESTED_APART:
                        printed.append(run(command, servers, pipes_in_shell))
        return "".join(printed)

    return follow_page


def test_the_readme_can_be_followed_from_top_to_bottom(follow):
    # A shell's pipe would import torch anew each time. The tutorial's is to a phrase-based model, which starts quickly.
    assert "BLEU" in follow("README.md", pipes_in_shell=False)
    assert "Tor" in docx.Document("Handbuch.docx").paragraphs[0].text


def test_the_tutorial_can_be_followed_from_top_to_bottom(follow, monkeypatch):
    # This makes the default a hybrid, as it is in ten minutes.
    monkeypatch.setattr("dragoman.workflows.auto._MIN_SECONDS_FOR_BOTH", 0)
    assert re.search(r'"translatedText":"[^"]*Stammbaum', follow("docs/tutorial.md", pipes_in_shell=True))
    assert "Datei" in Path("de.po").read_text("utf-8")
    corrected = Path("next.po").read_text("utf-8")
    assert "wurde gespeichert" in corrected and "fuzzy" not in corrected
    assert "Öffnen Sie" in Path("learnt.tmx").read_text("utf-8")
    assert Path("en-de/phrases").is_dir()


@pytest.fixture(scope="module")
def package_index(tmp_path_factory):
    """Skip where there is no package index. It asks for another's package, so no fault of ours can cause the skip."""
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=0", "hatchling"]
    if subprocess.run(command, cwd=tmp_path_factory.mktemp("index"), capture_output=True).returncode:
        pytest.skip("needs a package index")


def test_the_installed_package_has_every_file_and_runs_outside_the_checkout(tmp_path, package_index):
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--retries=0", "-t", tmp_path, ROOT]
    installing = subprocess.run(command, capture_output=True, text=True)
    assert installing.returncode == 0, installing.stderr
    in_checkout, installed = (
        {path.relative_to(folder) for path in (folder / "dragoman").rglob("*.*") if path.parent.name != "__pycache__"}
        for folder in (ROOT / "src", tmp_path)
    )
    assert installed == in_checkout
    helped = subprocess.run([sys.executable, "-m", "dragoman", "--help"], cwd=tmp_path, capture_output=True, text=True)
    assert "translate" in helped.stdout


def test_the_demo_trains_translates_and_scores(tmp_path, package_index, monkeypatch, capfd):
    spec = importlib.util.spec_from_file_location("demo", ROOT / "examples/demo/main.py")
    demo = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(demo)
    demo.HELD_OUT = 20  # a model that has hardly been trained writes long translations, and so is slow to score
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setattr(sys, "argv", ["main.py", str(tmp_path), "--minutes=0.03"])
    demo.main()  # raises SystemExit if one of its commands fails
    assert "BLEU" in capfd.readouterr().out


@pytest.fixture
def extensions(phrase_model, tmp_path, monkeypatch):
    """Give the names that the code of the page on extending defines."""
    monkeypatch.chdir(tmp_path)
    Path("quick").symlink_to(phrase_model)
    namespace = {}
    exec("\n".join(code for _, code in code_blocks("docs/extending.md")), namespace)
    return namespace


@torch.no_grad()
def test_the_mixer_of_the_manual_steps_as_it_is_forced(extensions):
    network = build_language_network("conv", LanguageNetworkSettings(width=8, heads=2), torch.ones(12)).eval()
    network.stack.mixers[1] = extensions["Shift"](8)
    network.readout.weight.normal_()
    words = [5, 9, 4, 11]
    sources = Ragged.from_rows([[4]])
    state = network.start(sources)
    steps = itertools.pairwise([BOS, *words, EOS])
    total = sum(float(network.step(state, torch.tensor([[before]]))[0, 0, word]) for before, word in steps)
    assert total == pytest.approx(float(network.force(sources, Ragged.from_rows([words]))), abs=1e-3)


def test_the_feature_of_the_manual_counts_what_it_says(extensions):
    (candidates,) = extensions["translator"].nbest(["red red car red"], 20)
    repeat_counts = []
    for candidate in candidates:
        repeats = sum(left == right for left, right in itertools.pairwise(candidate.text.split()))
        assert candidate.features["Stutter0"] == (repeats,)
        repeat_counts.append(repeats)
    assert len(set(repeat_counts)) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in slugs, path
