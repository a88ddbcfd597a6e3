"""Compiled loops over decisions, episodes and links."""
