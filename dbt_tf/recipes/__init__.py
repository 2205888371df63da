"""Typed settings, presets and the table of methods. Nothing here imports TensorFlow."""
