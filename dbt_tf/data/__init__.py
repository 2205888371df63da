"""From files to batches: `formats`, then `layouts`, `splits`, `noise` and `pipeline`."""
