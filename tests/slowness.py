"""The rule that tells the slow tests, which `make quick` leaves out, from the rest."""

import functools
import inspect
from pathlib import Path
from types import CodeType

TESTS = Path(__file__).parent
SLOW_FIXTURES = {"trained_once", "any_model", "weak_translator", "pretrained", "t5_small", "browser", "shared"}
# Names and strings that show that code trains a model, starts a process, or picks a model as it runs.
SLOW_WORDS = {"train", "subprocess", "runpy", "getfixturevalue"}


def is_slow(item):
    """Tell whether a test needs a model, a browser, real data or a process, itself or through a fixture or helper."""
    if SLOW_FIXTURES.intersection(item.fixturenames):
        return True
    fixtures = [getattr(item.module, name, None) for name in item.fixturenames]
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    pending = [item.function, *fixtures, *parameters]
    visited = set()
    while pending:
        candidate = pending.pop()
        function = inspect.unwrap(candidate) if callable(candidate) else None
        if not inspect.isfunction(function) or function in visited:
            continue
        visited.add(function)
        words = words_in(function.__code__)
        if words & SLOW_WORDS:
            return True
        pending += [function.__globals__.get(word) for word in words]
    return False


@functools.cache
def words_in(constant):
    """Return the names and strings in a code object of the tests, or in one of its constants. Other code has none."""
    if isinstance(constant, str):
        return {constant}
    if isinstance(constant, tuple):
        return set().union(*map(words_in, constant))
    if isinstance(constant, CodeType) and Path(constant.co_filename).is_relative_to(TESTS):
        return words_in(constant.co_names + constant.co_consts)
    return set()
