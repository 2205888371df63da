"""A user's own labelled files: listed from folders or a CSV, then read through once, then split."""
