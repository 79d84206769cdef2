"""Installs other clustering tools into an environment of their own, and runs them or us."""

import json
import os
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HERE = Path(__file__).parent
HOME = Path(os.environ.get("CYTOSIFT_PEERS", HERE.parent / ".venv-clustering-peers"))
INSTALLS = [
    ["flowsom==0.2.2", "flowsom-rs==0.1.0", "dbscan==1.0.0", "fast-hdbscan==0.3.4", "natsort"],
    # Its own list of requirements no longer resolves; FlowSOM brings what it needs.
    ["--no-deps", "sc-flowgrid==0.1"],
]


def peers_python():
    python, done = HOME / ("Scripts" if os.name == "nt" else "bin") / "python", HOME / "installed"
    if not done.exists() or done.read_text() != repr(INSTALLS):
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
        for arguments in INSTALLS:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], check=True)
        done.write_text(repr(INSTALLS))
    return python


@contextmanager
def worker(method):
    """Yields `run(events or their file, k, ...)`, which returns labels, seconds and extra bytes.

    It raises TimeoutError past `limit` seconds and ChildProcessError if the method fails, and
    either ends the worker.
    """
    python = sys.executable if method.startswith("cytosift") else peers_python()
    command, pipe = [python, HERE / "cluster_worker.py", method], subprocess.PIPE
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process,
        ThreadPoolExecutor(1) as reader,
    ):

        def reply(limit=None):
            line = reader.submit(process.stdout.readline).result(limit)
            if not line:
                raise ChildProcessError(method)
            return line

        def run(events, k, limit=None, repeat_for=0, **options):
            path, labels = events, Path(folder, "labels.npy")
            if isinstance(events, np.ndarray):
                np.save(path := Path(folder, "events.npy"), events)
            request = {"events": str(path), "labels": str(labels), "k": int(k)}
            request |= {"repeat_for": repeat_for, "options": options}
            print(json.dumps(request), file=process.stdin, flush=True)
            while reply() != "started\n":
                pass
            seconds, memory = json.loads(reply(limit))
            return np.load(labels), seconds, memory

        try:
            yield run
        finally:
            process.kill()
