"""Python and the `cytosift` command as whole processes, start-up included."""

import os
import shutil
import subprocess
import sys
from typing import NamedTuple

MB = 1e6

# A child starts with its parent's peak memory, so a small process stands between us and it.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run([sys.executable, *sys.argv[1:]]).returncode
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"\\n{seconds}", peak * (1 if sys.platform == "darwin" else 1024))
sys.exit(status)
"""


class Cost(NamedTuple):
    """The wall time, the peak of resident bytes, and what the process printed."""

    seconds: float
    peak: float
    output: str
    errors: str

    def __str__(self):
        return f"{self.seconds:.2f} s, peak {self.peak / MB:,.0f} MB"


def python(*arguments, status=0):
    # What an earlier job left to write would slow this one's own writing.
    os.sync()
    call = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    done = subprocess.run(call, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    output, _, cost = done.stdout.rstrip().rpartition("\n")
    return Cost(*map(float, cost.split()), output, done.stderr)


def command(*arguments, status=0):
    return python("-m", "cytosift", *arguments, status=status)


def fresh(out, *arguments):
    """A command whose results go to `out`, which is emptied first."""
    shutil.rmtree(out, ignore_errors=True)
    return command(*arguments, "--out", out)


def quickest(run, *arguments, runs=3):
    return min(run(*arguments) for _ in range(runs))
