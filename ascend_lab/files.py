"""Reading and writing users' files, with errors that name the file."""

import io
import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

from ascend_lab.arguments import a_type, flag
from ascend_lab.errors import ArgumentError, FormatError
from ascend_lab.units import format_bytes

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 2**30


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"A file's path is needed here, not {a_type(path)}.")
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


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> str:
    """Every line ends in a plain newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, limit_bytes)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from None


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """The file is replaced in one step, so that a failure leaves the old one whole."""
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise ArgumentError(f"Cannot write {path}: {_cause(error)}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def require_new(paths: Iterable[Path], overwrite: bool) -> None:
    if not flag("overwrite", overwrite) and (existing := [path for path in paths if path.exists()]):
        raise ArgumentError(f"{existing[0]} exists. Choose another name, or pass overwrite=True.")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ArgumentError(f"Cannot make the folder {path}: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
