"""Dask's collections as the solver's tables. Dask is only imported once one has been passed."""
