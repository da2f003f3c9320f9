"""What the explorer's three saving buttons offer and write."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ascend_lab.formats.export import export
from ascend_lab.formats.study import Study
from ascend_lab.reports import report
from ascend_lab.widgets.session import Session

_FORMATS = {
    "C++ header": ("cpp", "{}.h"),
    "JSON": ("json", "{}.json"),
    "tiling.bin": ("bytes", "{}.bin"),
    "msprof op case": ("msprof", "{}_case"),
    "knowledge base": ("knowledge_base", "bank"),
}


class Saving(NamedTuple):
    """A suggested file name for each kind, and a function of the path, the kind and leave to replace."""

    names: dict[str, str]
    write: Callable[[Path, str, bool], str]


def of_study(study: Study, name: str) -> Saving:
    def write(path: Path, _: str, overwrite: bool) -> str:
        study.save(path, overwrite)
        return f"Wrote {path}."

    return Saving({"study": f"{_stem(name)}.toml"}, write)


def of_report(study: Study, name: str) -> Saving:
    def write(path: Path, _: str, overwrite: bool) -> str:
        return f"Wrote {report(study).save(path, overwrite)}."

    return Saving({"web page": f"{_stem(name)}.html", "Markdown": f"{_stem(name)}.md"}, write)


def of_tiling(session: Session, name: str) -> Saving:
    def write(path: Path, kind: str, overwrite: bool) -> str:
        problem, chip, tiling = session.launch
        return repr(export({name: problem}, chip, tiling, to=path, format=_FORMATS[kind][0], overwrite=overwrite))

    kinds = list(_FORMATS)[: 2 if session.kernel.stock is None else 5 if session.kernel.targets else 4]
    return Saving({kind: _FORMATS[kind][1].format(_stem(name)) for kind in kinds}, write)


def _stem(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_") or "tiling"
