"""Short ways to make and to look at a table of examples."""

from dbt_tf.data.examples import SPLITS
from dbt_tf.data.reading import read_examples
from dbt_tf.recipes.own import OwnImageRecipe


def entries(examples):
    """Return the split, the class and the path of each row."""
    rows = zip(examples.splits, examples.labels, examples.paths, strict=True)
    return [(SPLITS[split], examples.class_names[label], path) for split, label, path in rows]


def own_images(source, validation_share=0.0, choices=None):
    """Return the table that `train` makes of a user's images."""
    return read_examples(source, OwnImageRecipe(image_size=16, validation_share=validation_share), choices)
