"""Reading users' files, with errors that name the file."""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import charset_normalizer

from ascend_lab._util.arguments import a_type
from ascend_lab._util.units import format_bytes
from ascend_lab.errors import ArgumentError, FormatError

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 2**30
ENCODINGS = ("utf_8", "utf_16", "gb18030")  # the last includes GBK


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"A file's path is needed here, not {a_type(path)}.")
    if isinstance(path, str) and not path.strip():  # Path would take it for the working folder
        raise ArgumentError("The file's name is empty.")
    try:
        (full := Path(path).expanduser()).resolve().exists()
    except (OSError, RuntimeError, ValueError) as error:
        raise ArgumentError(f"{str(path)!r:.200} is no usable path: {_cause(error).rstrip('.')}.") from None
    return full


def read_bytes(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) <= limit_bytes:
            return path.read_bytes()
    except (OSError, ValueError) as error:
        raise FormatError(f"Cannot read {path}: {_cause(error)}.") from None
    raise FormatError(f"{path} has {format_bytes(size)}, and the limit is {format_bytes(limit_bytes)}.")


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES, encodings: Iterable[str] = ENCODINGS) -> str:
    """Every line ends in a plain newline."""
    # The library scores text as prose, and so rejects good tables and logs. These settings turn that score off.
    unscored: dict[str, Any] = {"steps": 1, "chunk_size": 1, "threshold": math.inf, "preemptive_behaviour": False}
    text = charset_normalizer.from_bytes(read_bytes(path, limit_bytes), cp_isolation=list(encodings), **unscored).best()
    if text is None:
        raise FormatError(f"{path} is not text in UTF-8, UTF-16 or GBK. Save it as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
