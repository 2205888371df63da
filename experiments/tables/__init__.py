"""The paper's tables as data, and the work behind `experiments.reproduce`."""
