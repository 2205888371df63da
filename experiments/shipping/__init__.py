"""Measures what a shipped model gains from an early exit and from int8, and how well it names faces."""
