"""Run and comparison folders. No other package knows their file names or format versions."""
