"""Counts and a transfer in, the next arm out. One file per policy."""
