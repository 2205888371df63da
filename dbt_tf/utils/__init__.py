"""Errors, atomic files, progress and interruption, and the one door to Keras's private names."""
