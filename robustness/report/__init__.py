"""Figures, tables and the HTML page."""

from robustness.report.build import Report, analyze

__all__ = ["Report", "analyze"]
