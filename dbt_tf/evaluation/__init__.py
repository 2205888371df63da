"""Protocols as functions of NumPy arrays: no models and no files."""
