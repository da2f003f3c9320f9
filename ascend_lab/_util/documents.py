"""The TOML files that hold a chip or a study: versioned, strict about their keys, and free of code."""

import contextlib
import html
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from ascend_lab._util.arguments import one_of
from ascend_lab._util.files import read_text
from ascend_lab._util.writing import Version, saving, write_text
from ascend_lab.errors import ArgumentError, AscendLabError, FormatError

_NEWEST_VERSION = {"chip": 1, "study": 2}  # a later version only adds keys, so it reads the earlier ones as they are
_MOST_BYTES = 2**26
_FIRST_LINE, _LAST_LINE = "# Saved by ascend_lab. A whole file has the line '# end'.", "# end"
_IN_A_REPORT = re.compile(r'<pre id="study" hidden>([^<]*)</pre>')
_NUMBERS_IN_A_COLUMN = re.compile(r"\[\n((?: +(?:[-\w.+]+|\[[-\w.+, ]*\]),\n)+) *\]")


def write_document(path: Path, kind: str, document: Mapping[str, Any], overwrite: bool, origin: Version | None) -> None:
    if path.suffix.lower() != ".toml":
        raise ArgumentError(f"The file's name must end in .toml, unlike {path.name!r}.")
    with saving(path, kind, overwrite, origin):
        write_text(path, document_text(document))


def document_text(document: Mapping[str, Any]) -> str:
    """A document that needs more than version 1 names its `format_version`."""
    try:
        text = tomli_w.dumps({"format_version": 1, **document})
        text.encode()
    except (TypeError, UnicodeEncodeError) as error:
        raise ArgumentError(f"This cannot be saved: {error}.") from None
    for _ in range(2):  # the writer gives each number its own line; no string has a line break
        text = _NUMBERS_IN_A_COLUMN.sub(lambda column: f"[{' '.join(column[1].split())[:-1]}]", text)
    return f"{_FIRST_LINE}\n{text}\n{_LAST_LINE}\n"


def read_document(path: Path, kind: str) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES)
    if path.suffix.lower() in (".html", ".htm"):
        if not (embedded := _IN_A_REPORT.search(text)):
            raise FormatError(f"{path} holds no {kind}. Is it a whole report?")
        text = html.unescape(embedded[1])
    if text.startswith(_FIRST_LINE) and f"\n{_LAST_LINE}" not in text:  # what is left would pass for a typed file
        raise FormatError(f"{path} was cut short: it has lost its last line, {_LAST_LINE!r}.")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not valid TOML: {error}.") from None
    version = document.pop("format_version", None)
    if version is None:
        raise FormatError(f"{path} is not a saved {kind}: it has no format_version.")
    newest = _NEWEST_VERSION[kind]
    if type(version) is not int or not 1 <= version <= newest:
        advice = " Upgrade ascend_lab to open it." * (type(version) is int and version > newest)
        raise FormatError(f"{path}: its format_version is {version!r}, and this release reads up to {newest}.{advice}")
    return document


@contextlib.contextmanager
def reading(place: object) -> Iterator[None]:
    """Turns a refusal of what a file says into a `FormatError` that names the place."""
    try:
        yield
    except AscendLabError as error:
        raise FormatError(f"{place}: {error}") from None


def table_of(what: str, given: object, known: Collection[str], required: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ArgumentError(f"{what} must be a table.")
    table = {one_of(f"{what} key", key, known): value for key, value in given.items()}
    if missing := [name for name in required if name not in table]:
        raise ArgumentError(f"{what} lacks {', '.join(missing)}.")
    return table
