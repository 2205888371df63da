"""One file for each entry of `recipes.gate_scores`. They use only operations that every export has.

Each `score` takes `seen`, a batch's `logits`, `features` and any `detection`. It returns one value per row,
which is higher for a real input. A `fit` returns the arrays that its `score` takes as further arguments.
"""
