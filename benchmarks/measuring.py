"""Running a command, and what it cost."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

DRAGOMAN = (sys.executable, "-m", "dragoman")


@dataclass(frozen=True)
class Cost:
    """The wall time, the memory and the output of a finished command."""

    seconds: float
    megabytes: float
    """The peak resident memory."""
    output: str
    """Standard output and standard error together."""


def measure(*command: object, **environment: str) -> Cost:
    """Run `command` to its end, on Linux. A failure ends the benchmark."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode:
        sys.exit(f"{output}\n{command[0]} ended with status {process.returncode}.")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6, output)


def describe_processor() -> str:
    """Return the processor's name, its usable cores, and the instruction sets that matter for speed."""
    cpuinfo = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpuinfo)
    features = [feature for feature in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if feature in cpuinfo.split()]
    return f"{name[1] if name else platform.machine()}, {len(os.sched_getaffinity(0))} cores ({', '.join(features)})"
