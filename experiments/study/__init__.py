"""The study of whether DBT works: the runs behind `docs/results.md`, and the code for its tables and plot.

`plan` lists the runs, in the terms of `design` and on the data of `problems`. `schedule` hands out those that
are left, `training` trains one, `scoring` scores it, and `ledger` stores the scores. `effects`, `tables`,
`plot` and `page` report them.
"""
