"""What a model accepts and refuses: its one graph, its scores and heads, and the function that calibrates."""
