"""Scripts that do our jobs without dbt-tf, as a competent user would write them. Each runs alone."""
