"""Weights & Biases, through its own client: offline unless the user has set it up."""

from qdist.tracking.tracker import Tracker, track, user_variables

__all__ = ["Tracker", "track", "user_variables"]
