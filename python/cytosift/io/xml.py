"""XML from other programs, parsed without expanding entities."""

from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from cytosift._util.files import reading
from cytosift.errors import FileError

MAX_BYTES = 2 << 30


def parse_xml(path: Path, kind: str, ignored: frozenset[str] = frozenset()) -> ElementTree.Element:
    """The root element, with namespace prefixes dropped and `ignored` elements left out.

    A file that declares a document type is refused: that is where entities are defined, and no
    cytometry program writes one.
    """
    builder = ElementTree.TreeBuilder()
    skipping = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal skipping
        if skipping or tag in ignored:
            skipping += 1
        else:
            plain = {key.rpartition(":")[2]: value for key, value in attributes.items()}
            builder.start(tag.rpartition(":")[2], plain)

    def end(tag: str) -> None:
        nonlocal skipping
        if skipping:
            skipping -= 1
        else:
            builder.end(tag.rpartition(":")[2])

    def refuse(*_: object) -> None:
        raise FileError(f"{path} declares XML entities, which are never expanded. Export it again.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.StartDoctypeDeclHandler = refuse
    with reading(path, kind, expat.ExpatError, LookupError, ValueError), path.open("rb") as file:
        if path.stat().st_size > MAX_BYTES:
            raise FileError(f"{path} is past the limit of {MAX_BYTES:,} bytes. Export one group.")
        while chunk := file.read(1 << 22):
            parser.Parse(chunk)
        parser.Parse(b"", True)
    return builder.close()
