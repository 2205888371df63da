"""The work behind `data_prep.align`."""
