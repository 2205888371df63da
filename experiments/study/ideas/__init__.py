"""Uses of background data that the study tries, and that the library therefore does not offer."""
