"""The networks of `backbones.build`, with fresh weights."""

import keras

from dbt_tf import backbones
from dbt_tf.backbones.blocks import with_classes
from dbt_tf.backbones.sources.source import Shape, Source, refuse_weights
from dbt_tf.recipes.recipe import Recipe, SpeakerRecipe


class Ours(Source):
    expected = f"one of: {', '.join(backbones.names())}"
    pretrained = False

    def spelled(self, name: str) -> str | None:
        return name.lower() if name.lower() in backbones.names() else None

    def classifier(self, recipe: Recipe, shape: Shape, classes: int) -> keras.Model:
        refuse_weights(recipe)
        name = recipe.backbone
        if backbones.embeds(name):
            return with_classes(backbones.build(name, shape), classes)
        if isinstance(recipe, SpeakerRecipe) and name.startswith("vggm"):
            return backbones.build(name, shape, classes, dropout=recipe.dropout)
        return backbones.build(name, shape, classes)
