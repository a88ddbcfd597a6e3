"""Plots, and the pages of reports and of the console."""
