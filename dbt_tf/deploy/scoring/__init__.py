"""What is measured on a finished run: accuracy, its gate, and the protocols for faces."""
