"""The recipe, and the one run loop that follows it."""
