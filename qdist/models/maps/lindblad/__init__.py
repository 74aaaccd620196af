"""Mitigation by learning the noise channel, and inverting it over physical states."""
