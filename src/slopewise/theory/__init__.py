"""The lower bound, its simplex, and the guarantees."""
