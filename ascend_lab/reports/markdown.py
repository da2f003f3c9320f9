"""A report as Markdown with a folder of images, for a pull request."""

import hashlib
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from ascend_lab._util.writing import make_folder, write_text
from ascend_lab.reports.document import Code, Heading, Picture, Points, ReportPart, Table, Text
from ascend_lab.reports.reopening import Reopening

_MARKUP = re.compile(r"[\\`*\[\]<>#|$~&@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//|\w+:)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_ATTACHED = re.compile(rb"_files/([0-9a-f]{10,}\.(?:svg|toml))")
_PAPER = '<rect width="100%" height="100%" fill="white"/>'  # the page may be dark


def save(path: Path, title: str, byline: str, parts: Sequence[ReportPart], reopening: Reopening) -> None:
    """Files are named by their content and the page is written last, so an older page stays whole until then."""
    folder, attached = path.with_name(f"{path.stem}_files"), set()
    linked_before = {name.decode() for name in _ATTACHED.findall(path.read_bytes())} if path.is_file() else set()

    def attach(text: str, suffix: str) -> str:
        file = folder / (_stem_for(text.encode()) + suffix)
        while file.exists() and file.read_bytes() != text.encode():  # the user has edited it
            file = file.with_stem(f"{file.stem}0")
        write_text(file, text)
        attached.add(file.name)
        return f"{folder.name}/{file.name}"

    make_folder(folder)
    parts = [*parts, *reopening.parts(path, attach(reopening.study_text, ".toml"))]
    blocks = [f"# {_inert(title)}", _inert(byline), *(_block(part, attach) for part in parts)]
    write_text(path, "\n\n".join(blocks) + "\n")
    for old in (folder / name for name in linked_before - attached):
        if old.is_file() and old.stem.startswith(_stem_for(old.read_bytes())):  # or else the user has edited it
            old.unlink()


def _stem_for(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:10]


def _block(part: ReportPart, attach: Callable[[str, str], str]) -> str:
    match part:
        case Heading(text, level):
            return f"{'#' * level} {_inert(text)}"
        case Text(text):
            return _inert(text)
        case Code(text):
            return textwrap.indent(text, "    ")
        case Points(points, _):
            return "\n".join(f"- **{_inert(label)}:** {_inert(text)}" for label, text in points)
        case Picture(caption, narrow, wide):
            svg = (wide or narrow)()
            return f"{_inert(caption)}\n\n![]({quote(attach(svg.replace('>', f'>{_PAPER}', 1), '.svg'))})"
        case Table(title, frame, _):
            rows = [
                [f"**{_inert(text)}**" if marked and text else _inert(text) for text, marked in row]
                for row in part.rows()
            ]
            lines = [[_inert(str(name)) for name in frame], ["---"] * frame.shape[1], *rows]
            return f"{_inert(title)}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _inert(text: str) -> str:
    lines = (_MARKUP.sub(r"\\\g<0>", line.strip()) for line in text.splitlines())
    return "<br>".join(_LIST_NUMBER.sub(r"\1\\\2", line) for line in lines)
