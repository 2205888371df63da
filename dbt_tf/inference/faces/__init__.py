"""Faces in ordinary photos."""
