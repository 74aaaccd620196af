"""Runs side by side on data that they never saw. Only this, and export, reads exact labels."""
