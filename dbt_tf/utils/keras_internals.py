"""Every private name of Keras that we rely on, and the types that Keras does not name publicly.

Each use checks that its name still exists. Without that, a Keras that had renamed one would skip our hook or
give None, and train on with other gradients.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Union

import keras
from keras.src.backend.common import masking

if TYPE_CHECKING:
    import jax
    import tensorflow as tf
    import torch

# What `keras.ops` takes and returns: a tensor of the current backend, or a symbolic one.
Tensor: TypeAlias = Union["tf.Tensor", "jax.Array", "torch.Tensor", keras.KerasTensor]
# A tensor, or lists, tuples and dictionaries of tensors, as `keras.tree` walks them.
NestedTensors: TypeAlias = Tensor | Sequence["NestedTensors"] | Mapping[str, "NestedTensors"]

_LOGITS = "_keras_logits"


class Node(NamedTuple):
    """One use of a layer or a `keras.ops` function in a functional model, with its symbolic tensors."""

    operation: keras.Operation
    args: tuple[object, ...]
    kwargs: dict[str, object]
    inputs: list[keras.KerasTensor]
    outputs: list[keras.KerasTensor]


def nodes(functional: keras.Model) -> Iterator[Node]:
    """Yield a functional model's nodes, without its inputs, in an order in which they can run."""
    for _, level in sorted(_get(functional, "_nodes_by_depth").items(), reverse=True):
        for node in level:
            if _get(node, "operation") and not _get(node, "is_input"):
                arguments = _get(node, "arguments")
                yield Node(
                    node.operation,
                    args=_get(arguments, "args"),
                    kwargs=_get(arguments, "kwargs"),
                    inputs=_get(node, "input_tensors"),
                    outputs=_get(node, "outputs"),
                )


def functional_of(model: object) -> keras.Model | None:
    """Return the functional model that does `model`'s work, or None if its `call` is the user's own code."""
    if not isinstance(model, keras.Model) or not type(model).call.__module__.startswith("keras."):
        return None
    if isinstance(model, keras.Sequential):
        return _get(model, "_functional")
    return model if isinstance(model, keras.Function) else None


def standardize_inputs(model: keras.Model, inputs: NestedTensors) -> list[Tensor]:
    """Order, cast and reshape `inputs` as calling `model` on them would."""
    return _get(functional_of(model), "_standardize_inputs")(inputs)


def layers_within(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer` and those within it, at any depth. Only a model lists its layers publicly."""
    return _get(layer, "_flatten_layers")()


def batch_norms(layer: keras.Layer) -> list[keras.layers.BatchNormalization]:
    return [x for x in layers_within(layer) if isinstance(x, keras.layers.BatchNormalization)]


def compiled_loss(model: keras.Model) -> keras.Loss | None:
    """Return the loss given to `compile`. The public `compute_loss` would add the regularisers to it."""
    return _get(model, "_compile_loss")


def batches_in(item: NestedTensors) -> Sequence[NestedTensors]:
    """Return the batches in one item of JAX's epoch iterator.

    That is usually one batch. With `steps_per_execution`, an epoch ends with a list of its last batches.
    """
    if isinstance(item, Sequence) and type(item).__name__ == "PartialBatchList":
        return item
    return [item]


def slot_index(optimizer: keras.Optimizer, variable: Union[keras.Variable, "tf.Variable"]) -> int:
    """Return the index at which the optimiser keeps the state of a weight, or of a replica's copy of it."""
    return _get(optimizer, "_get_variable_index")(variable)


def mask_of(tensor: Tensor) -> Tensor | None:
    """Return the sequence mask that Keras has attached to `tensor`, if any."""
    return _get(masking, "get_keras_mask")(tensor)


def logits_of(tensor: Tensor) -> Tensor | None:
    """Return the input of the softmax that gave `tensor`, if any. It stays exact when a softmax saturates."""
    require_logits()
    return getattr(tensor, _LOGITS, None)


def attach(tensor: Tensor, mask: Tensor | None = None, logits: Tensor | None = None) -> Tensor:
    """Return `tensor`, with a mask and logits attached where Keras's layers and losses look for them."""
    if mask is not None:
        _get(masking, "set_keras_mask")(tensor, mask)
    if logits is not None:
        setattr(tensor, _LOGITS, logits)
    return tensor


@functools.cache
def require_logits() -> None:
    """Check that Keras still attaches logits to a softmax's output under the name that we read.

    Most tensors have no logits, so the name can only be checked on one that must.
    """
    if keras.config.backend() == "tensorflow":
        _get(keras.activations.softmax(keras.ops.zeros((1, 2))), _LOGITS)


class BuildsOnOneReplica(keras.Model):
    """A model that learns its shapes from the first replica's batch.

    Keras would average all the replicas' first batches, which fails if their sizes differ.
    """

    def __init__(self, **kwargs: object) -> None:
        _get(keras.Model, "_maybe_symbolic_build")
        require_logits()
        super().__init__(**kwargs)

    def _maybe_symbolic_build(
        self,
        iterator: Iterator[tuple[int, int, Iterator[NestedTensors]]] | None = None,
        data_batch: NestedTensors | None = None,
    ) -> None:
        if iterator is not None and self.distribute_strategy.num_replicas_in_sync > 1:
            _, _, batches = next(iter(iterator))
            data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
            iterator = None
        super()._maybe_symbolic_build(iterator, data_batch)


class SeesSummedGradients(keras.Optimizer):
    """An optimiser that calls `after_sum` between the sum of the replicas' gradients and the update."""

    _sums = 0  # how often Keras has called our hook

    def after_sum(self, gradients: list[Tensor]) -> list[Tensor]:
        """Return the gradients to apply, given their sums over the replicas."""
        raise NotImplementedError

    def apply(
        self, grads: Sequence[Tensor], trainable_variables: Sequence[keras.Variable] | None = None
    ) -> None:
        _get(keras.Optimizer, "_all_reduce_sum_gradients")
        before = self._sums
        super().apply(grads, trainable_variables)
        if len(grads) and self._sums == before:
            raise _unsupported("calls Optimizer._all_reduce_sum_gradients")

    def _all_reduce_sum_gradients(
        self, pairs: Sequence[tuple[Tensor, keras.Variable]]
    ) -> list[tuple[Tensor, keras.Variable]]:
        self._sums += 1
        summed, variables = zip(*super()._all_reduce_sum_gradients(pairs), strict=True)
        return list(zip(self.after_sum(list(summed)), variables, strict=True))


def _get(owner: object, name: str) -> Any:
    """Return a private attribute, or raise an error that says which one this Keras lacks."""
    if not hasattr(owner, name):
        owner_type = owner if isinstance(owner, type) else type(owner)
        raise _unsupported(f"has {owner_type.__name__}.{name}")
    return getattr(owner, name)


def _unsupported(what: str) -> RuntimeError:
    return RuntimeError(
        f"Keras {keras.__version__} no longer {what}, which dbt-tf relies on. Upgrade dbt-tf, or install "
        "keras==3.16.*"
    )
