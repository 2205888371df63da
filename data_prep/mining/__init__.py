"""The parts of `data_prep.background`."""
