"""The `ascend-lab` command."""

import sys
import traceback
import warnings

from ascend_lab.cli.wording import in_options
from ascend_lab.errors import AscendLabError


def main() -> None:
    """Exits with 1 if a check fails, and with 2 if the command could not be carried out."""
    from ascend_lab.cli.commands import app

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
    try:
        app(prog_name="ascend-lab")
    except AscendLabError as error:
        print(f"Error: {in_options(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own status would be that of a failed check
        traceback.print_exc()
        sys.exit(2)
