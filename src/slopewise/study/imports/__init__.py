"""Bringing a History into a study: one join of its cells with the stored rows, and one bulk write."""
