"""Real cohorts and instrument files, which belong to others and live outside the project."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("CYTOSIFT_SHARED", Path(__file__).parents[2] / "shared"))


def shared(relative):
    """The path of a reference file or folder; skips the test where it is absent."""
    path = ROOT / relative
    if not path.exists():
        pytest.skip(f"reference data {relative} is not beside the checkout (or in CYTOSIFT_SHARED)")
    return path
