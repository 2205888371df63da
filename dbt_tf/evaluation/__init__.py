"""Protocols and statistics as functions of NumPy arrays: no models and no files."""
