"""Pages, charts and tables of finished runs."""
