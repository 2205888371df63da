"""One file for each entry of `recipes.gate_scores`. They use only operations that every export has."""
