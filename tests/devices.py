"""These helpers run tests on each device, and with the kernels compiled for other processors or not at all."""

import io
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout

import pytest
import torch

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])


def assert_tests_pass(paths, keywords, **environment):
    """Run the tests that match `keywords` in a new process, since Numba reads its `environment` when it is imported.

    On Linux the processes are forked from one that has imported torch, which takes longer than these tests do.
    """
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["torch"])
    arguments = [*map(str, paths), "-q", "--noconftest", "-p", "no:cacheprovider", "-k", keywords]
    with ProcessPoolExecutor(1, context) as executor:
        status, output = executor.submit(_run_pytest, arguments, {**os.environ, **environment}).result()
    assert status == 0, output


def _run_pytest(arguments, environment):
    assert "numba" not in sys.modules, "Numba has already read its settings"
    os.environ.clear()
    os.environ.update(environment)
    with redirect_stdout(io.StringIO()) as output:
        status = pytest.main(arguments)
    return status, output.getvalue()
