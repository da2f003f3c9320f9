"""The `ascend-lab` command."""

import codecs
import sys
import warnings

from ascend_lab.errors import AscendLabError

_ASCII = {"µ": "u", "×": "x", "±": "+-", "→": "->", "…": "...", "“": '"', "”": '"'}  # for a terminal without them


def _in_options(message: str) -> str:
    return message.replace("overwrite=True", "--overwrite").replace(
        "Study.load(path, kernels=[...])", "--kernels FILE.py"
    )


def main() -> None:
    """Exits with 1 if a check fails, and with 2 if the command could not be carried out."""
    from ascend_lab.cli.commands import app

    codecs.register_error("plain", lambda error: (_ASCII.get(str(error.object[error.start]), "?"), error.start + 1))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="plain")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
    try:
        app(prog_name="ascend-lab")
    except AscendLabError as error:
        print(f"Error: {_in_options(str(error))}", file=sys.stderr)
        sys.exit(2)
