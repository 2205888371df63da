"""Keras is made to lose one private name at a time. Training must then stop, and say which."""

import keras
import pytest
from networks import dbt, rows, step

from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training.optimizer import build_optimizer
from dbt_tf.utils import keras_internals


def owner(kind, name):
    return next(base for base in kind.__mro__ if name in vars(base))


@pytest.mark.parametrize("name", ["_maybe_symbolic_build", "_flatten_layers"])
def test_a_lost_method_of_models_is_named(monkeypatch, name):
    monkeypatch.delattr(owner(keras.Model, name), name)
    with pytest.raises(RuntimeError, match=rf"Keras .* no longer has \w+\.{name}"):
        step(dbt(), *rows([0, -1]))


def test_a_renamed_attribute_of_tensors_is_not_taken_for_an_absent_one(monkeypatch):
    monkeypatch.setattr(keras_internals, "_LOGITS", "_old_name")
    keras_internals.require_logits.cache_clear()
    with pytest.raises(RuntimeError, match=r"no longer has \w+\._old_name"):
        dbt()


def test_an_update_that_passes_our_clipping_by_is_refused(monkeypatch):
    name, weight = "_backend_update_step", keras.Variable([1.0])
    monkeypatch.setattr(owner(keras.Optimizer, name), name, lambda *_: None)
    with pytest.raises(RuntimeError, match=r"no longer calls Optimizer\._all_reduce_sum_gradients"):
        build_optimizer(Recipe(clip_norm=1)).apply([weight * 2], [weight])
