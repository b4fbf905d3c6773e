"""Evidence in, HTML out. Nothing here simulates or decides."""

from esseen.reports.page import render_claim, render_report

__all__ = ["render_claim", "render_report"]
