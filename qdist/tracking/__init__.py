"""Weights & Biases, through its own client: offline unless the user has set it up."""

from qdist.tracking.tracker import Tracker, track

__all__ = ["Tracker", "track"]
