"""Grids of experiments, run on local cores or a Dask cluster."""
