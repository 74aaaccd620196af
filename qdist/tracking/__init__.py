"""Weights & Biases, through its own client: offline unless the user has set it up."""

from qdist.tracking.tracker import Tracker, is_logged, log_results, track, user_variables

__all__ = ["Tracker", "is_logged", "log_results", "track", "user_variables"]
