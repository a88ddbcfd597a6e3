"""Adapters for river, Gymnasium and Optuna. Each needs the extra of its name."""
