"""The systems in `examples`, on toy data."""

import importlib
import io
import random
import re
import runpy
import sys
from pathlib import Path

import pytest
from toy import lines_of, make_pairs, train_tiny, write_languages, write_sides

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
TAGS = {
    **dict.fromkeys(["Tom", "Mary"], "np"),
    **dict.fromkeys(["dog", "cat"], "n"),
    **dict.fromkeys(["likes", "feeds"], r"(s:dcl\np)/np"),
    "the": "np/n",
    "old": "n/n",
    "sleeps": r"s:dcl\np",
    "will": r"(s:dcl\np)/(s:b\np)",
    "feed": r"(s:b\np)/np",
    "that": r"(n\n)/(s:dcl/np)",
    "and": "conj",
    ".": ".",
}


@pytest.fixture
def ccg(monkeypatch):
    """Give a function that imports a module of the CCG example."""
    monkeypatch.syspath_prepend(EXAMPLES / "ccg")
    return importlib.import_module


@pytest.fixture
def run(monkeypatch, capfd):
    """Give a function that runs an example in this process, and returns what it printed."""

    def run(example, *arguments, typed=""):
        monkeypatch.setattr(sys, "argv", ["main.py", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        runpy.run_path(str(EXAMPLES / example / "main.py"), run_name="__main__")
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize(
    ("sentence", "rule", "links"),
    [
        ("Tom likes the old dog .", "<", "likes 1 Tom, likes 2 dog, the 1 dog, old 1 dog"),
        (
            "Tom and Mary will feed the cat",
            "coordination",
            "will 1 Tom, will 1 Mary, will 2 feed, feed 1 Tom, feed 1 Mary, feed 2 cat, the 1 cat",
        ),
        ("Tom likes and Mary feeds the cat", ">T", "likes 1 Tom, feeds 1 Mary, likes 2 cat, feeds 2 cat, the 1 cat"),
        (
            "the dog that Tom likes sleeps",
            ">B",
            "the 1 dog, that 1 dog, that 2 likes, likes 1 Tom, likes 2 dog, sleeps 1 dog",
        ),
    ],
)
def test_derivations_give_the_dependencies_that_grammar_does(ccg, sentence, rule, links):
    words = sentence.split()
    derivation = ccg("parsing").parse([{ccg("categories").read_category(TAGS[word]): 0} for word in words])
    dependencies = ccg("dependencies").dependencies(derivation)
    spelt = {f"{words[head]} {slot} {words[argument]}" for head, _, slot, argument in dependencies}
    assert spelt == set(links.split(", "))
    assert any(line.endswith(f"({rule})") for line in derivation.lines(words))


def test_a_star_finds_the_cost_that_a_full_chart_does(ccg):
    parsing = ccg("parsing")
    categories = ccg("categories")
    rng = random.Random(0)
    parsed = 0

    def cheapest(phrases):
        """Return the cheapest phrase of each category, among these and all that the unary rules make of them."""
        best = {}
        while phrases:
            phrase = phrases.pop()
            if phrase.category not in best or phrase.cost < best[phrase.category].cost:
                best[phrase.category] = phrase
                phrases += parsing.parents(phrase)
        return best.values()

    tags = list(map(categories.read_category, dict.fromkeys(TAGS.values())))
    for _ in range(60):
        sentence = [{tag: -3 * rng.random() for tag in rng.sample(tags, 3)} for _ in range(rng.randint(1, 6))]
        chart = {(index, index + 1): cheapest(parsing.leaves(index, scores)) for index, scores in enumerate(sentence)}
        for end in range(2, len(sentence) + 1):
            for start in range(end - 2, -1, -1):
                cuts = range(start + 1, end)
                pairs = ((left, right) for cut in cuts for left in chart[start, cut] for right in chart[cut, end])
                chart[start, end] = cheapest([parent for pair in pairs for parent in parsing.parents(*pair)])
        costs = [phrase.cost for phrase in chart[0, len(sentence)] if categories.is_utterance(phrase.category)]
        derivation = parsing.parse(sentence)
        assert (derivation and derivation.cost) == min(costs, default=None)
        parsed += bool(derivation)
    assert parsed > 30


def test_the_supertagger_learns_and_its_tags_are_parsed(ccg, run, tmp_path):
    rng = random.Random(0)
    things = ["Tom", "Mary", "the dog", "the old cat"]
    for name, count in {"train": 100, "dev": 10, "test": 10}.items():
        lines = [
            f"{rng.choice(things)} {rng.choice(['likes', 'will feed'])} {rng.choice(things)} ." for _ in range(count)
        ]
        write_languages(tmp_path / name, en=lines, ccg=[" ".join(map(TAGS.get, line.split())) for line in lines])
    printed = run("ccg", tmp_path, tmp_path / "out", "--steps=20")
    for decoder in ("A*", "pipeline", "dual decomposition", "belief propagation"):
        assert f"| test | {decoder} | 100.00 | 100.00 " in printed
    assert lines_of(tmp_path / "out/test.ccg") == lines_of(tmp_path / "test.ccg")
    parsed = run("ccg", tmp_path, tmp_path / "out", "--steps=20", "--parse", typed="Mary likes Tom .\n")
    assert r"likes (s:dcl\np)/np 2 → Tom" in parsed


def test_questions_are_learnt_parsed_and_answered(run, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES / "questions")
    states = {"avon": "ash", "bree": "birch", "cole": "cedar", "dale": "elm"}
    facts = [f"state('{state}','{state[:2]}','{city}',5.0,2.0,1,'a','b','c','d')." for state, city in states.items()]
    (tmp_path / "geobase.facts").write_text("\n".join([*facts, "border('dale','da',['avon','cole'])."]))
    (tmp_path / "np-list.lex").write_text("".join(f"{state} :- NP : {state}:s\n" for state in states))
    forms = {
        "what is the capital of {}": "(capital:<s,c> {}:s)",
        "what is the area of {}": "(area:<lo,i> {}:s)",
        "what states border {}": "(lambda $0:e (and:<t*,t> (state:<s,t> $0) (next_to:<lo,<lo,t>> {}:s $0)))",
    }
    for name, chosen in {"train": list(states)[:3], "test": ["dale"]}.items():
        questions, terms = (
            [pattern.format(state) for pattern in side for state in chosen] for side in (forms, forms.values())
        )
        write_languages(tmp_path / f"lambda-{name}", en=questions, lf=terms)
    assert "exact forms: 3 of 3" in run("questions", tmp_path, tmp_path / "out", "--rounds=2")
    assert lines_of(tmp_path / "out/test.lf")[0] == "(capital:<s,c> dale:s)"
    answers = run("questions", tmp_path, tmp_path / "out", "--ask", typed="What states border Dale?\nexit()\n")
    assert "Answer: avon; cole" in answers
    assert "cannot parse" in answers


def test_the_generator_answers_every_context_and_chats(run, tmp_path):
    for seed, (name, count) in enumerate({"train": 300, "dev": 10, "test": 10}.items()):
        contexts, responses = zip(*make_pairs(count, seed), strict=True)
        write_languages(tmp_path / name, context=contexts, response=responses)
    printed = run("responses", tmp_path, tmp_path / "out", "--minutes=0.06")
    assert len(re.findall(r"Perplexity with the \w+ context: \d", printed)) == 2
    answers = lines_of(tmp_path / "out/test.response")
    assert len(answers) == 10
    assert all(answers)
    assert run("responses", tmp_path, tmp_path / "out", "--chat", typed="Hi. Come back at 9!\n\nYes\n").count("\n") == 2


def test_whole_lines_are_not_split_and_nothing_is_copied_from_them(tmp_path):
    corpus = write_sides(tmp_path / "train", [(source, "Gut.") for source, _ in make_pairs(200)])
    settings = {"whole_lines": True, "max_length_ratio": 100}
    translator = train_tiny(corpus, tmp_path / "m", settings, steps=40)
    assert translator.translate(["The door is open. Pay 417 euros to %s! Yes.", "Yes. " * 3000]) == ["Gut."] * 2
