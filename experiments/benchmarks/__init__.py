"""Measurements of speed and memory. Run them on an idle machine."""
