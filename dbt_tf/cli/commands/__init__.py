"""The commands of `dbt-tf`. Each has `add_flags` and `main`, and its docstring is its help."""
