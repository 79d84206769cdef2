"""What every reader does around a file: name it in errors, and ask for optional packages."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cytosift.errors import CytosiftError, FileError, MissingExtraError


@contextmanager
def reading(path: Path, kind: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn system errors, and the `faults` that a parser raises on bad bytes, into FileError."""
    expected: tuple[type[Exception], ...] = (OSError, *faults)
    try:
        if "\0" in str(path) or not path.exists():
            raise FileError(f"{path} does not exist. Check the path.")
        if not path.is_file():
            raise FileError(f"{path} is not a file, and {kind} is needed here.")
        if not path.stat().st_size:
            raise FileError(f"{path} is empty. Copy or export it again.")
        yield
    except CytosiftError:
        raise
    except MemoryError:
        raise FileError(f"{path} does not fit in the free memory. Run fewer jobs.") from None
    except ImportError as error:
        raise MissingExtraError(
            f"{path} cannot be read here: {error}. With NumPy 1, run: pip install 'pyarrow<26'"
        ) from None
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except expected as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:300].rstrip(".")
        raise FileError(f"{path} cannot be read as {kind}: {cause}.") from None


def optional(module: str, extra: str, purpose: str) -> Any:
    """Import a module that only one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module} ({error}). Install the extra cytosift[{extra}]: "
            f'in the source folder, pip install ".[{extra}]".'
        ) from None
