"""Faces: packs of people, and the data of each protocol."""
