"""Every private name of Keras that we rely on. Keras has no public hook for any of them.

Each use checks that its name still exists. Without that, a Keras that had renamed one would skip our hook or
give None, and train on with other gradients.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
from keras.src.backend.common import masking

_LOGITS = "_keras_logits"


class Node(NamedTuple):
    """One use of a layer or a `keras.ops` function in a functional model, with its symbolic tensors."""

    operation: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Any]
    outputs: list[Any]


def nodes(functional: keras.Model) -> Iterator[Node]:
    """In an order in which they can run."""
    for _, level in sorted(_get(functional, "_nodes_by_depth").items(), reverse=True):
        for node in level:
            if _get(node, "operation") and not _get(node, "is_input"):
                args, kwargs = (_get(_get(node, "arguments"), name) for name in ("args", "kwargs"))
                yield Node(node.operation, args, kwargs, _get(node, "input_tensors"), _get(node, "outputs"))


def functional_of(model: Any) -> keras.Model | None:
    """The functional model that does `model`'s work, or None if its `call` is the user's own code."""
    if not isinstance(model, keras.Model) or not type(model).call.__module__.startswith("keras."):
        return None
    if isinstance(model, keras.Sequential):
        return _get(model, "_functional")
    return model if isinstance(model, keras.Function) else None


def standardize_inputs(model: keras.Model, inputs: Any) -> list[Any]:
    """Orders, casts and reshapes `inputs` as calling `model` on them would."""
    return _get(functional_of(model), "_standardize_inputs")(inputs)


def batch_norms(layer: keras.Layer) -> list[keras.Layer]:
    """The batch-norm layers within `layer`, at any depth. Only a model lists its layers publicly."""
    return [x for x in _get(layer, "_flatten_layers")() if isinstance(x, keras.layers.BatchNormalization)]


def compiled_loss(model: keras.Model) -> Any:
    """The loss given to `compile`, or None. The public `compute_loss` adds the regularisers to it."""
    return _get(model, "_compile_loss")


def batches_in(item: Any) -> list[Any]:
    """With `steps_per_execution`, JAX's iterator ends an epoch with a list of its last batches."""
    return item if type(item).__name__ == "PartialBatchList" else [item]


def slot_index(optimizer: keras.Optimizer, variable: Any) -> int:
    """Where the optimiser keeps the state of a weight, or of any replica's copy of it."""
    return _get(optimizer, "_get_variable_index")(variable)


def mask_of(tensor: Any) -> Any:
    """A sequence's mask, or None."""
    return _get(masking, "get_keras_mask")(tensor)


def logits_of(tensor: Any) -> Any:
    """The input of the softmax that gave `tensor`, which stays exact when that saturates; or None."""
    require_logits()
    return getattr(tensor, _LOGITS, None)


def attach(tensor: Any, mask: Any = None, logits: Any = None) -> Any:
    """Returns `tensor`, with these where Keras's layers and losses look for them."""
    if mask is not None:
        _get(masking, "set_keras_mask")(tensor, mask)
    if logits is not None:
        setattr(tensor, _LOGITS, logits)
    return tensor


@functools.cache
def require_logits() -> None:
    """Most tensors have none, so the name can only be checked on one that must."""
    if keras.config.backend() == "tensorflow":
        _get(keras.activations.softmax(keras.ops.zeros((1, 2))), _LOGITS)


class BuildsOnOneReplica(keras.Model):
    """Keras learns shapes by averaging the replicas' first batches, which fails if their sizes differ."""

    def __init__(self, **kwargs: Any) -> None:
        _get(keras.Model, "_maybe_symbolic_build")
        require_logits()
        super().__init__(**kwargs)

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        if iterator is not None and self.distribute_strategy.num_replicas_in_sync > 1:
            _, _, batches = next(iter(iterator))
            iterator, data_batch = None, self.distribute_strategy.experimental_local_results(next(batches))[0]
        super()._maybe_symbolic_build(iterator, data_batch)


class SeesSummedGradients(keras.Optimizer):
    """Calls `after_sum` between the sum of the replicas' gradients and the update."""

    _sums = 0

    def after_sum(self, gradients: list[Any]) -> list[Any]:
        raise NotImplementedError

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        _get(keras.Optimizer, "_all_reduce_sum_gradients")
        before = self._sums
        super().apply(grads, trainable_variables)
        if len(grads) and self._sums == before:
            raise _unsupported("calls Optimizer._all_reduce_sum_gradients")

    def _all_reduce_sum_gradients(self, pairs: Any) -> list[tuple[Any, Any]]:
        self._sums += 1
        summed, variables = zip(*super()._all_reduce_sum_gradients(pairs), strict=True)
        return list(zip(self.after_sum(list(summed)), variables, strict=True))


def _get(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise _unsupported(f"has {(owner if isinstance(owner, type) else type(owner)).__name__}.{name}")
    return getattr(owner, name)


def _unsupported(what: str) -> RuntimeError:
    return RuntimeError(
        f"Keras {keras.__version__} no longer {what}, which dbt-tf relies on. Upgrade dbt-tf, or install "
        "keras==3.16.*"
    )
