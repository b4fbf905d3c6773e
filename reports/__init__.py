"""Evidence in, HTML out. Nothing here simulates or decides."""

from esseen.reports.history import render_history
from esseen.reports.page import render_claim, render_page, render_report

__all__ = ["render_claim", "render_history", "render_page", "render_report"]
