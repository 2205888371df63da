"""What is measured on a finished face run: its embeddings of some data, put through a protocol."""
