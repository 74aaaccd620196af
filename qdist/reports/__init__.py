"""Metrics, plots and the report page."""
