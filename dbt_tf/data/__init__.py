"""From files to batches: `formats`, then `datasets`, `noise` and `pipeline`."""
