"""A report as one web page that needs no network and runs no script."""

import functools
from collections.abc import Sequence
from urllib.parse import quote

import jinja2

from ascend_lab.formats.sheets.tables import csv_text
from ascend_lab.reports.document import Heading, ReportPart, Table


@functools.cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["kind"] = lambda part: type(part).__name__
    environment.filters["csv_address"] = lambda table: f"data:text/csv;charset=utf-8,{quote(csv_text(table.frame))}"
    return environment.get_template(name)


def table_html(table: Table) -> str:
    return _template("table.html.jinja").render(part=table)


def page(title: str, byline: str, parts: Sequence[ReportPart], study_text: str) -> str:
    """The parts before the first heading are the first screen."""
    first = next(at for at, part in enumerate(parts) if isinstance(part, Heading))
    return _template("page.html.jinja").render(
        title=title, byline=byline, first_screen=parts[:first], parts=parts[first:], study=study_text
    )
