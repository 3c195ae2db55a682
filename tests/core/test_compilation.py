"""The cache of compiled kernels follows their sources, and nothing depends on its being writable."""

import os
import subprocess
import sys

import pytest

CALLER = """
from dragoman.core.kernels import kernel
from sample.callee import scale

@kernel
def apply(value):
    return scale(value)

@kernel
def negate(value):
    return -value
"""
CALLEE = """
from dragoman.core.kernels import inlined
from sample.constants import FACTOR

@inlined
def scale(value):
    return FACTOR * value
"""
PROGRAM = "from sample.caller import *; print(apply(5), negate(1), len(apply.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "sample"
    folder.mkdir()
    for name, source in {"__init__": "", "caller": CALLER, "callee": CALLEE, "constants": "FACTOR = 2"}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run_program(package, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.run(command, cwd=package.parent, env=inherited | environment, capture_output=True, text=True)


def test_a_kernel_is_cached_until_a_file_that_it_depends_on_changes(package):
    assert run_program(package).stdout.split() == ["10", "-1", "0"]
    assert run_program(package).stdout.split() == ["10", "-1", "1"]
    (package / "constants.py").write_text("FACTOR = 3")
    assert run_program(package).stdout.split() == ["15", "-1", "0"]


def test_a_stale_cache_that_names_a_class_which_is_gone_is_ignored(package):
    source = """
from collections import namedtuple
from dragoman.core.kernels import kernel
Old = namedtuple("Old", "value")
@kernel
def first(record):
    return record.value
def negate(value):
    return -first(Old(value))
from sample.callee import scale
apply = kernel(lambda value: scale(value))
"""
    for name in ("Old", "New"):
        (package / "caller.py").write_text(source.replace("Old", name))
        assert run_program(package).stdout.split()[:2] == ["10", "-1"]


def test_kernels_run_where_no_cache_can_be_written_and_the_remedy_is_given_once(package):
    # Permissions would not stop root, but nobody can make a folder where a file is.
    blocker = package / "__pycache__"
    blocker.touch()
    outcome = run_program(package, HOME=str(blocker), XDG_CACHE_HOME=str(blocker))
    assert outcome.stdout.split() == ["10", "-1", "0"], outcome.stderr
    assert outcome.stderr.count("NUMBA_CACHE_DIR") == 1
