"""Counts what a training step of each of the paper's recipes keeps on one device. It runs no step.

    python -m experiments.benchmarks.memory

The count is of the traced graph: the activations that the backward pass reads, and the
weights with their gradients and the optimiser's state. It leaves out passing tensors,
cuDNN's workspace and CUDA itself, for which the last column allows a third more.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from dbt_tf.cli.experiment import Experiment
from dbt_tf.cli.startup import Parser, at_least, user_errors
from dbt_tf.recipes.recipe import ImageRecipe, SpeakerRecipe
from dbt_tf.reporting.records import markdown
from dbt_tf.utils.environment import start_tensorflow
from experiments import cifar, face_casia, face_inception, face_ms1mv2, face_sphere64, imagenet, speaker

if TYPE_CHECKING:
    import tensorflow as tf

# Each experiment and preset, with the number of classes in the largest data that the paper gives it.
_RECIPES = [
    (face_ms1mv2, "paper", 85_742),
    (face_casia, "paper", 10_572),
    (face_inception, "paper", 85_742),
    (face_sphere64, "paper", 85_742),
    (cifar, "paper", 100),
    (cifar, "paper-resnext", 100),
    (imagenet, "paper", 1000),
    (speaker, "paper", 1251),
]
_HEADROOM = 4 / 3
_ALIASES = ("Identity", "Reshape", "Squeeze", "ExpandDims", "StopGradient")  # they copy nothing


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.benchmarks.memory", description=__doc__)
    parser.add_argument("--gpus", type=at_least(1), default=2, metavar="N", help="default: %(default)s")
    parser.add_argument("--card", type=at_least(4), default=16, metavar="GIB", help="default: %(default)s")
    args = parser.parse_args(argv)
    start_tensorflow()
    rows = []
    for module, preset, classes in _RECIPES:
        recipe = module.EXPERIMENT.presets[preset]
        each = recipe.batch_size // args.gpus
        activations, state = (x / 2**30 for x in kept_bytes(module.EXPERIMENT, recipe, classes, each))
        passes = 2 ** max(0, math.ceil(math.log2(activations / (args.card / _HEADROOM - state))))
        setting = f"`accumulate={passes}`" if passes > 1 else "fits"
        names = f"`{module.EXPERIMENT.name}`", f"`{recipe.backbone}`"
        rows.append([*names, str(each), f"{activations:.1f}", f"{state:.1f}", setting])
    header = ["Experiment", "Backbone", "Rows", "Activations (GiB)", "Weights and state (GiB)"]
    print(markdown([*header, f"On {args.card} GiB"], rows))


def kept_bytes(
    experiment: Experiment, recipe: ImageRecipe | SpeakerRecipe, classes: int, rows: int
) -> tuple[int, int]:
    """Return the bytes of the activations of `rows` rows and their noise, and of the weights and state."""
    import tensorflow as tf

    from dbt_tf.modeling.batch import LABELLED, NOISE, noise_rows
    from dbt_tf.training.assembly import build_model
    from experiments.benchmarks.made_up_faces import made_up_data

    size = recipe.image_size if isinstance(recipe, ImageRecipe) else recipe.frames
    task = experiment.task_type(recipe)(replace(recipe, epochs=0), made_up_data(classes, size), None)
    model = build_model(task)
    shape = [side or size for side in model.backbone.inputs[0].shape[1:]]
    counts = {LABELLED: rows, NOISE: noise_rows(rows, recipe.noise_ratio)}
    batch = {name: tf.TensorSpec([n, *shape]) for name, n in counts.items()}, tf.TensorSpec([rows], tf.int32)
    graph = tf.function(model._gradients, autograph=False).get_concrete_function(batch).graph  # noqa: SLF001
    state = [*model.weights, *model.trainable_weights, *model.optimizer.variables]
    return sum(map(_bytes, _read_backwards(graph))), sum(_bytes(x.value) for x in state)


def _read_backwards(graph: tf.Graph) -> list[tf.Tensor]:
    """Return the tensors of the forward pass that must last until the gradients are computed."""
    operations = graph.get_operations()
    first = next(n for n, op in enumerate(operations) if op.name.startswith("gradient_tape/"))
    forward, kept = set(operations[:first]), {}
    for op in operations[first:]:
        for tensor in op.inputs if op.type not in ("Shape", "ShapeN") else ():
            while tensor.op.type in _ALIASES:
                tensor = tensor.op.inputs[0]
            if tensor.op in forward and tensor.op.type != "ReadVariableOp":
                kept[tensor.name] = tensor
    return list(kept.values())


def _bytes(tensor: tf.Tensor) -> int:
    return (tensor.shape.num_elements() or 0) * tensor.dtype.size if tensor.dtype.is_numeric else 0


if __name__ == "__main__":
    main()
