"""Refits the timing figures, and rewrites the files and the parts of docs/accuracy.md that follow from them.

Run it from the root of a checkout.
"""

import re
from pathlib import Path

import tomli_w

from ascend_lab._util.writing import write_text
from ascend_lab.analysis import accuracy
from ascend_lab.hardware import catalogue
from tools.fit import document, evidence, validation
from tools.fit.published import FILES, read_rows

_HEADER = "# Written by `python -m tools.fit` from data/measurements; see docs/accuracy.md.\n\n"


def main() -> None:
    rows = read_rows(*FILES)
    fitted = validation.fitted_values(used := validation.used(rows))
    checked = validation.cross_validated(used, fitted)
    for module, file, content in (
        (catalogue, "fitted.toml", fitted),
        (
            accuracy,
            "accuracy.toml",
            {"evidence": evidence.direct(checked), "indirect": evidence.indirect(checked, fitted)},
        ),
    ):
        write_text(Path(str(module.__file__)).with_name(file), _HEADER + tomli_w.dumps(content))

    page = Path("docs/accuracy.md")
    text = page.read_text(encoding="utf-8")
    for name, table in document.tables(rows, checked, fitted).items():
        text = re.sub(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", table, text, count=1, flags=re.DOTALL)
    write_text(page, text)
    document.scatter(checked).savefig(page.with_suffix(".png"))


if __name__ == "__main__":
    main()
