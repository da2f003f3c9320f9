"""A report's last section: what to type to make it again."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ascend_lab._util.documents import document_text
from ascend_lab.formats.study import own_code
from ascend_lab.formats.study.study import Study
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL
from ascend_lab.reports.document import Code, Heading, ReportPart, Text

_ANY_NAME = "THIS_FILE.html"


class Reopening:
    """The study holds no code, so the command must also name the files that have the user's."""

    def __init__(self, study: Study, thorough: bool) -> None:
        code: dict[str, Any] = {}
        self.study_text, self._thorough = document_text(study.to_document(code)), thorough
        self._to_pass = {name: getattr(each, "__name__", name) for name, each in code.items()}
        self._files = _registering_files(study) | {name: own_code.file_of(name, each) for name, each in code.items()}
        self._is_plain = not self._files and not any(problem.is_variant for problem in study.problems)

    def parts(self, report: Path | None, attached_study: str = "") -> Iterator[ReportPart]:
        """`report` is None for a page that is not saved. `attached_study` is the study's own file, if it has one."""
        if report and self._is_plain and not attached_study:
            report = None  # it needs no other file, so the page is the same under any name
        source = attached_study or (report.name if report else _ANY_NAME)
        suffix = ".md" if attached_study else ".html"
        again = f"again{'_2' if report and report.stem.lower() == 'again' else ''}{suffix}"
        command = ["ascend-lab", "report", _as_argument(source), "-o", again, *["--thorough"] * self._thorough]
        for file in dict.fromkeys(self._files.values()):
            command += ["--kernels", _seen_from(report, file) if file else "FILE.py"]

        yield Heading("Reproducing this report")
        where = "in a file beside the pictures" if attached_study else "inside this file"
        naming = "" if report else f" Put this file's name in place of {_ANY_NAME}."
        yield Text(f"The study is {where}.{' It holds none of your code.' if self._files else ''}{naming}")
        if in_no_file := ", ".join(f"“{name}”" for name, file in self._files.items() if file is None):
            yield Text(
                f"No Python file has {in_no_file} at its top level: it may be in a notebook's cell. "
                "To make the report again, run the code that defines it, and then this in the report's folder:"
            )
            making = f"ascend_lab.report(study{', thorough=True' if self._thorough else ''}).save({again!r})"
            yield Code(f"{self._loading(source)}\n{making}")
            yield Text("Or copy that code and its imports into a file. Put the file's name in place of FILE.py:")
            yield Code(shlex.join(command))
            return
        runs = " It runs the Python file after each --kernels." if self._files else ""
        yield Text(f"To make the report again, run this in its folder.{runs}")
        yield Code(shlex.join(command))
        imported = f" that has imported {', '.join(self._files)}" if self._files else ""
        yield Text(f"To explore the study in a notebook{imported}:")
        yield Code(f"{self._loading(source)}\nascend_lab.explore(study)")

    def _loading(self, source: str) -> str:
        if all(name == own and name.isidentifier() for name, own in self._to_pass.items()):
            kernels = f", kernels=[{', '.join(self._to_pass)}]" if self._to_pass else ""
        else:  # two of one name, or a lambda: only the user knows which is which
            entries = (f"{name!r}: {name if name.isidentifier() else '...'}" for name in self._to_pass)
            kernels = f", kernels={{{', '.join(entries)}}}"
        return f"import ascend_lab\nstudy = ascend_lab.Study.load({source!r}{kernels})"


def _registering_files(study: Study) -> dict[str, Path | None]:
    """By the kernel's name. A kind of the user's own comes before its variants, which need it."""
    files = {}
    for problem in study.every_problem:
        for each in (problem.using(DEFAULT_KERNEL), problem):
            if isinstance(each.chosen_kernel, str) and not registry.is_built_in(each):
                name = each.kernel_name if each.is_variant else type(each).__name__
                files[name] = own_code.python_file(registry.registrations_for(each)[0].file)
    return files


def _seen_from(report: Path | None, file: Path) -> str:
    """A relative path still holds when a whole project is moved or cloned."""
    try:
        return _as_argument(Path(os.path.relpath(file, (report.parent if report else Path()).resolve())).as_posix())
    except ValueError:  # on Windows, the two may be on different drives
        return file.as_posix()


def _as_argument(name: str) -> str:
    """Not to be taken for an option or a home folder."""
    return f"./{name}" if name.startswith(("-", "~")) else name
