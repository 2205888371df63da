"""The speech corpora of the paper."""
