"""Inputs of no class: given, mined, or made from the labelled ones."""
