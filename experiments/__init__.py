"""The paper's results, one recipe to a file. Run each with `python -m experiments.NAME`."""
