"""Experiments. Everything here returns numbers; drawing is left to `report`."""
