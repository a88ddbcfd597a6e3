"""Deciding for real: Bandit, Study and Fleet."""
