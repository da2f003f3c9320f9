"""Conv3D's knowledge base: a file of tuned tilings that the operator consults before its rules."""

import contextlib
import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from ascend_lab._util.arguments import flag
from ascend_lab._util.documents import reading
from ascend_lab._util.files import FilePath, as_path, read_text
from ascend_lab._util.warning import warn
from ascend_lab._util.writing import write_text
from ascend_lab.errors import ArgumentError, FormatError, ProblemError, TilingError
from ascend_lab.formats.cann.calls import Call
from ascend_lab.formats.cann.tiling_bytes import built_fields
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.vendor import knowledge
from ascend_lab.kernels.conv3d.vendor.knowledge import BankEntry, key_of_entry, turns_hf32_off
from ascend_lab.kernels.conv3d.vendor.operator import Conv3dOperator

NEEDS_NO_RECORD = "the vendor's tiling needs no record."
CATCHES_HF32 = "its record would also match the workload's HF32 layer of this shape, and turn HF32 off."

_FILE_NAME = re.compile(r"Ascend([\w-]+)_(\d{1,3})_AiCore_Conv3D_runtime_kb")
_MOST_BYTES = 2**26
_LOCK_SECONDS = 60


def file_name(chip: Chip) -> str:
    name = f"Ascend{chip.name}_{chip.cube_cores}_AiCore_Conv3D_runtime_kb.json"
    if not re.fullmatch(r"910[\w-]+", chip.name, re.ASCII):
        raise ArgumentError(f"The file is named after the chip, and {chip.name!r} is no SoC's name such as '910B2'.")
    return name


def file_in(path: Path, chip: Chip) -> Path:
    """`path` is the folder, or the file itself."""
    name = file_name(chip)
    if path.suffix == ".json" and path.name != name:
        raise ArgumentError(f"The operator looks for {name}, not {path.name}. Give just the folder.")
    return path if path.name == name else path / name


def can_hold(kernel: Kernel[Any, Any], tiling: Tiling) -> bool:
    return kernel.tuner.pins_for("knowledge_base").items() <= tiling.as_dict().items()


def require_no_harm(problem: Problem, turn_off_hf32: bool) -> None:
    """PyTorch allows HF32 by default, so most float32 calls have it."""
    if not flag("turn_off_hf32", turn_off_hf32) and turns_hf32_off(problem):
        raise TilingError(
            "A float32 record turns HF32 off for every call of that shape, which can make those slower. "
            "To write it anyway, pass turn_off_hf32=True."
        )


def entry_of(kernel: Kernel[Any, Any], tiling: Tiling, turn_off_hf32: bool) -> BankEntry:
    """Refuses what a record cannot deliver."""
    try:
        held = can_hold(kernel, tiling)
    except ProblemError as refusal:
        raise TilingError(str(refusal)) from None
    if not held:
        raise TilingError("A bypass record kills the host process. Tune with target='knowledge_base', or export bytes.")
    require_no_harm(kernel.problem, turn_off_hf32)
    _, fields = built_fields(kernel, tiling, "operator")
    return knowledge.entry_of(kernel.problem, fields)


def merge(path: Path, entries: Sequence[BankEntry], overwrite: bool) -> list[bool]:
    """Adds the entries to the file, whose own lines stay as they are. Says for each whether the file now holds it."""
    with _locked(path):
        return _merge(path, entries, overwrite)


def _merge(path: Path, entries: Sequence[BankEntry], overwrite: bool) -> list[bool]:
    old = _old_entries(path)
    lines, by_problem = (
        [text for _, text, _ in old],
        {key_of_entry(entry): index for index, (*_, entry) in enumerate(old)},
    )
    taken = {entry["id"] for *_, entry in old}
    free_ids = (number for number in range(1, 2**32) if number not in taken)

    def holds(entry: BankEntry) -> bool:
        return bool(
            entry["knowledge"].items() <= json.loads(lines[by_problem[key_of_entry(entry)]])["knowledge"].items()
        )

    for entry in entries:
        index, line = by_problem.setdefault(key_of_entry(entry), len(lines)), json.dumps(entry | {"id": next(free_ids)})
        if index == len(lines) or (overwrite and not holds(entry)):
            lines[index : index + 1] = [line]
    write_text(path, "".join(f"{line}\n" for line in lines))
    return list(map(holds, entries))


def keys_in(path: Path) -> list[str]:
    return [key_of_entry(entry) for *_, entry in _old_entries(path)]


def remove(path: Path, keys: Container[str | None]) -> None:
    with _locked(path):
        write_text(
            path, "".join(f"{line}\n" for _, line, entry in _old_entries(path) if key_of_entry(entry) not in keys)
        )


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Another process may be adding its own records between our reading and our writing."""
    lock = filelock.SoftFileLock(f"{path.resolve()}.lock", timeout=_LOCK_SECONDS)  # it leaves no file behind
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ArgumentError(f"Another export is writing {path}. If none is, delete {lock.lock_file}.") from None
    except OSError as error:
        raise ArgumentError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _old_entries(path: Path) -> list[tuple[int, str, BankEntry]]:
    return list(_entries(path)) if path.exists() and read_text(path, _MOST_BYTES).strip() else []


def catches_hf32(problem: Problem, others: Container[Problem]) -> bool:
    return turns_hf32_off(problem) and problem.replace(hf32=True) in others


def instructions(chip: Chip, problems: Iterable[Conv3d]) -> str:
    if any(map(turns_hf32_off, problems)):
        warn("A float32 record also matches HF32 calls of that shape, and turns HF32 off for them.", stacklevel=5)
    return (
        f"Put it, writable, in $TUNE_BANK_PATH/Ascend{chip.name}/unified_bank/, and restart the process. With "
        "ASCEND_GLOBAL_LOG_LEVEL=0 a hit logs `Conv3D AscendC: get tiling from knowledge_tiling.`"
    )


def read_knowledge_base(path: FilePath) -> list[Call]:
    """Each record of a `…_AiCore_Conv3D_runtime_kb.json` file. The chip is the one in the file's name."""
    path, chip, calls = as_path(path), None, []
    if (named := _FILE_NAME.match(path.name)) and named[1] in chip_names():
        chip = Chip.load(named[1]).replace(cube_cores=int(named[2]))
    for number, _, entry in _entries(path):
        place = f"{path}, line {number}"
        with reading(place):
            record, given = knowledge.read_entry(entry)
        calls.append(Call(Conv3dOperator(), place, record, given, chip, origin="knowledge_tiling"))
    return calls


def _entries(path: Path) -> Iterator[tuple[int, str, BankEntry]]:
    if "Conv3DV2_runtime_kb" in path.name:
        raise FormatError(f"{path} is the Ascend 950's knowledge base, which has other keys and is not modelled.")
    lines = [
        (number, line.strip())
        for number, line in enumerate(read_text(path, _MOST_BYTES).split("\n"), 1)
        if line.strip()
    ]
    if not lines:
        raise FormatError(f"{path} is empty.")
    for number, line in lines:
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{path}, line {number}: each line must be one whole JSON record ({error}).") from None
        shape = {"id": int, "info_dict": dict, "knowledge": dict}
        if (
            not isinstance(entry, dict)
            or entry.get("op") != "Conv3D"
            or not all(isinstance(entry.get(k), kind) for k, kind in shape.items())
        ):
            raise FormatError(
                f'{path}, line {number}: a record has "op": "Conv3D", an id, an info_dict and its knowledge.'
            )
        yield number, line, entry
