"""A finished run as one file for another runtime: from raw pixels or samples to named outputs."""
