"""Tables that a benchmark prints, and puts into a page of the docs."""

import re


def table(header, rows):
    lines = [f"| {header.replace('|', ' | ')} |", "|---" * (header.count("|") + 1) + "|"]
    lines += [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "".join(f"{line}\n" for line in lines)


def write(path, text):
    """In place of the page's table that has the same heading."""
    heading = text.partition("\n")[0]
    page, count = re.subn(rf"(?m)^{re.escape(heading)}\n(\|.*\n)+", lambda _: text, path.read_text("utf-8"))
    if count != 1:
        raise SystemExit(f"{path} must have one table that starts with {heading}")
    path.write_text(page, "utf-8")
