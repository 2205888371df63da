"""Does DBT work? The runs behind `docs/results.md`, and the code that makes its tables and plot."""
