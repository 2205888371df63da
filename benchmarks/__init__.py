"""Our own measurements, which remake the figures of `docs/results.md`. They run from a clone."""
