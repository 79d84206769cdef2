"""Paths as people type them: on another computer, in another letter case, with other accents."""

import os
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath

from cytosift._util.files import on_disk
from cytosift._util.names import text_key

_DEEPEST = 20


def typed_path(text: str) -> PureWindowsPath:
    """A path of any system. Windows puts quotes around one that is copied."""
    return PureWindowsPath(text.strip("\"'"))


def common_ending(first: PurePath, second: PurePath) -> int:
    """How many of their last parts two paths share."""
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return len([*takewhile(lambda pair: text_key(pair[0]) == text_key(pair[1]), pairs)])


class Finder:
    """Finds the file that a typed path means, from the folder of the sheet that holds it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, text: str) -> Path:
        """If there is none, the path as typed, which then fails when it is read."""
        written = typed_path(text)
        at_home = os.path.expanduser(written.as_posix())  # noqa: PTH111
        typed = Path(os.path.normpath(self.folder / at_home))
        options = [self.folder / text, typed]
        if written.drive:
            parts = written.parts[1:][-_DEEPEST:]
            options += [self.folder.joinpath(*parts[i:]) for i in range(len(parts))]
        # The longest ending comes first, however it is spelled: a shorter one may be a namesake.
        found = next(filter(None, map(self._file_at, options)), typed)
        return Path(os.path.normpath(found))

    def _file_at(self, path: Path) -> Path | None:
        """Windows and macOS find a file in any letter case, and however accents are stored."""
        if os.path.isfile(on_disk(path)):  # noqa: PTH113
            return path
        found = Path(path.anchor)
        for part in path.parts[1:]:
            exact = os.path.exists(found / part)  # noqa: PTH110
            alike = [part] if exact else self._listing(found).get(text_key(part), [])
            if len(alike) != 1:
                return None
            found /= alike[0]
        return found

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self.listings:
            names = self.listings[folder] = {}
            with suppress(OSError):
                for path in folder.iterdir():
                    names.setdefault(text_key(path.name), []).append(path.name)
        return self.listings[folder]
