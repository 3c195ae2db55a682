"""Rules on the shape of the source that import-linter cannot express."""

import ast
import graphlib
import re
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

import dragoman

PACKAGE = Path(dragoman.__file__).parent
HEAVY_LIBRARIES = {
    "torch",
    "matplotlib",
    "fastapi",
    "huggingface_hub",
    "markdown_it",
    "numba",
    "py3langid",
    "sacrebleu",
    "tokenizers",
    "sentencepiece",
}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


@cache
def syntax_trees():
    return {module_name(path): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def imported_by(nodes):
    """Yield the modules that the import statements among `nodes` name."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in syntax_trees() else node.module for member in members)


def loaded_with(module, seen):
    """Add to `seen` all that importing `module` imports at once, and return it."""
    if module not in seen:
        seen.add(module)
        for imported in imported_by(syntax_trees()[module].body if module in syntax_trees() else ()):
            loaded_with(imported, seen)
    return seen


def test_no_circle_of_imports_exists_even_through_functions_or_type_checks():
    graph = {
        module: set(imported_by(ast.walk(tree))) & syntax_trees().keys() for module, tree in syntax_trees().items()
    }
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, with the circle


def test_an_import_inside_a_function_defers_a_heavy_library():
    def heavy_libraries(module):
        return {name.partition(".")[0] for name in loaded_with(module, set())} & HEAVY_LIBRARIES

    needless = [
        (module, imported)
        for module, tree in syntax_trees().items()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for imported in imported_by(ast.walk(function))
        if not heavy_libraries(imported) - heavy_libraries(module)
    ]
    assert needless == []


def test_only_engines_and_the_auto_policy_ask_for_the_kind_of_a_model():
    asking = re.compile(
        r"architecture (==|!=|in|not in) |isinstance\(.*(Neural|Phrase|Hybrid)(Translator|Model|Engine)"
    )
    modules = [module for module, tree in syntax_trees().items() if asking.search(ast.unparse(tree))]
    allowed = ("dragoman.engines.", "dragoman.models.", "dragoman.workflows.auto")  # `models` builds the networks
    assert [module for module in modules if not module.startswith(allowed)] == []


def test_no_folder_holds_many_more_than_twenty_modules():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py") if path.stem != "__init__")
    assert {folder.name: size for folder, size in sizes.items() if size > 21} == {}


@pytest.mark.parametrize("name", dragoman.__all__)
def test_every_exported_name_exists_and_is_documented(name):
    assert getattr(dragoman, name).__doc__
