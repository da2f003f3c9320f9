"""The TOML files that hold a chip or a study: versioned, strict about their keys, and free of code."""

import contextlib
import html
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
_START_IN_A_REPORT, _END_IN_A_REPORT = '<pre id="study" hidden>', "</pre>"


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
    return f"{_FIRST_LINE}\n{_with_numbers_in_rows(text)}\n{_LAST_LINE}\n"


def _with_numbers_in_rows(text: str) -> str:
    """tomli_w gives each item of a list its own indented line, and has no option for it. A shape is easier to read in
    one row. Lists that hold text or tables stay as they are.
    """
    lines: list[str] = []
    items: list[str] = []
    for line in text.split("\n"):  # no string has a line break, since tomli_w escapes those
        if line.startswith(" "):
            items.append(line)
        elif line == "]":
            row = "".join(item.strip() for item in items) + line
            if '"' in row or "{" in row:
                lines += [*items, line]
            else:
                lines[-1] += row.replace(",]", "]").replace(",", ", ")
            items = []
        else:
            lines.append(line)
    return "\n".join(lines)


def read_document(path: Path, kind: str) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES)
    if path.suffix.lower() in (".html", ".htm"):
        embedded, end, _ = text.partition(_START_IN_A_REPORT)[2].partition(_END_IN_A_REPORT)
        if not end:
            raise FormatError(f"{path} holds no {kind}. Is it a whole report?")
        text = html.unescape(embedded)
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
    if type(version) is not int:
        raise FormatError(f"{path}: its format_version must be a whole number without quotes, not {version!r}.")
    if not 1 <= version <= newest:
        advice = " Upgrade ascend_lab to open it." if version > newest else ""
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
    """For a table whose keys are known only at run time, such as a kernel's. A `Schema` checks the others."""
    if not isinstance(given, Mapping):
        raise ArgumentError(f"{what} must be a table.")
    table = {one_of(f"{what} key", key, known): value for key, value in given.items()}
    if missing := [name for name in required if name not in table]:
        raise ArgumentError(f"{what} lacks {', '.join(missing)}.")
    return table
