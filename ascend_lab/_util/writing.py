"""Writing users' files so that nothing is lost: not to a failure half way, and not to a name that is taken."""

import contextlib
import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ascend_lab._util.arguments import flag
from ascend_lab._util.files import read_bytes
from ascend_lab.errors import ArgumentError

Content = bytes | memoryview


class Version(NamedTuple):
    """A file with the content that it had at one time."""

    path: Path
    digest: bytes

    @classmethod
    def of(cls, path: Path) -> "Version":
        return cls(path.resolve(), hashlib.sha256(read_bytes(path)).digest())


_SAVED: dict[Path, tuple[str, Version]] = {}  # what this process last saved at each path, and its kind


@contextlib.contextmanager
def writing_together() -> Iterator[Callable[[Path, Content], None]]:
    """Gives a function that writes a file. The files take their places at the end, and after a failure none does."""
    drafts: dict[Path, Path] = {}

    def write(path: Path, content: Content) -> None:
        target = path.resolve()  # a link stays a link
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):  # a rename would get past both
            raise ArgumentError(
                f"Cannot write {path}: it is {'read-only' if target.is_file() else 'not a plain file'}."
            )
        drafts[path] = draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        with _refusing(f"write {path}"):
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)

    try:
        yield write
        for path, draft in drafts.items():
            with _refusing(f"write {path}"):
                draft.replace(path.resolve())
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()


def write_bytes(path: Path, content: Content) -> None:
    with writing_together() as write:
        write(path, content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def make_folder(path: Path) -> None:
    with _refusing(f"make the folder {path}"):
        path.mkdir(parents=True, exist_ok=True)


def require_new(paths: Iterable[Path], overwrite: bool) -> None:
    if not flag("overwrite", overwrite) and (existing := [path for path in paths if path.exists()]):
        raise ArgumentError(f"{existing[0]} exists. Choose another name, or pass overwrite=True.")


@contextlib.contextmanager
def saving(path: Path, kind: str, overwrite: bool, origin: Version | None = None) -> Iterator[None]:
    """Around the code that writes `path`. Without `overwrite`, it replaces only a file whose content is not new to us.

    That is the `origin` from which the saved object was loaded, or this process's own last save of this `kind`. So a
    cell can run again, and nobody else's work is lost.
    """
    if not flag("overwrite", overwrite) and path.is_file() and path.stat().st_size:
        present = Version.of(path)
        if present != origin and (kind, present) != _SAVED.get(present.path):
            is_known = present.path == (origin and origin.path) or _SAVED.get(present.path, ("",))[0] == kind
            cause = "has changed since it was loaded or saved" if is_known else f"exists, and is not this {kind}'s file"
            raise ArgumentError(f"{path} {cause}. Choose another name, or pass overwrite=True.")
    yield
    _SAVED[path.resolve()] = kind, Version.of(path)


@contextlib.contextmanager
def _refusing(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ArgumentError(f"Cannot {action}: {error.strerror or error}.") from None
