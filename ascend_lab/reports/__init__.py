"""Design-review reports, as HTML and Markdown."""

from ascend_lab.reports.review import Report, report

__all__ = ["Report", "report"]
