"""Reading and writing users' files, with errors that name the file."""

import os
import uuid
from pathlib import Path

from ascend_lab.errors import ArgumentError, FormatError
from ascend_lab.units import format_bytes

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 2**30


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"A file's path is needed here, not a {type(path).__name__}.")
    return Path(path).expanduser()


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        if (size := path.stat().st_size) > limit_bytes:
            raise FormatError(f"{path} has {format_bytes(size)}, and the limit is {format_bytes(limit_bytes)}.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from None


def write_text(path: Path, text: str) -> None:
    """The file is replaced in one step, so that a failure leaves the old one whole."""
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise ArgumentError(f"Cannot write {path}: {error.strerror}.") from None
