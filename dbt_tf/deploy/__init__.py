"""A trained network at work: its inputs, its outputs and its gate."""
