"""Splits CIFAR and ImageNet as the paper's protocols say."""

import numpy as np

from dbt_tf.data.examples import SPLITS, TEST, TRAIN, UNUSED, VALIDATION, Examples
from dbt_tf.data.reading import Reader, class_without
from dbt_tf.data.splits import Mask
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say


class ImageSetReader(Reader):
    recipe: ClassificationRecipe

    def split(self, examples: Examples) -> Examples:
        """Test on the split that `test_split` names. Validation and any fraction come from training."""
        source, wanted = examples.source, self.recipe.test_split
        other = "test" if wanted == "validation" else "validation"
        tested, spare = (examples.splits == SPLITS.index(name) for name in (wanted, other))
        if not tested.any() and (spare.any() or not self.recipe.validation_share):
            hint = f"To test on its {other} split, add --set test_split={other}"
            hint = hint if spare.any() else "To score a part of it, add --set validation_share=0.2"
            raise InputError(f"--data {source}: has no {wanted} split. {hint}")
        if not tested.any():
            say(f"{source}: has no {wanted} split, so only its validation_share is scored")
        if spare.any():
            say(f"{source}: its {other} split is not used, as test_split={wanted}")
        examples = examples.moved(spare, UNUSED).moved(tested, TEST)
        for split in (TRAIN, TEST) if tested.any() else (TRAIN,):
            if name := class_without(examples, split):
                raise InputError(f"{source}: the class {name!r} has no {SPLITS[split]} image")
        if share := self.recipe.validation_share:
            examples = examples.moved(fraction_of_each(examples, share, seed=0), VALIDATION)
            if name := class_without(examples, TRAIN):
                raise InputError(f"validation_share={share}: leaves the class {name!r} no image to train on")
        if self.recipe.fraction < 1:
            kept = fraction_of_each(examples, self.recipe.fraction, self.recipe.seed)
            examples = examples.moved((examples.splits == TRAIN) & ~kept, UNUSED)
        return examples


def fraction_of_each(examples: Examples, share: float, seed: int) -> Mask:
    """Choose `share` of each class, and at least one row. A larger share only adds to the choice."""
    train = np.flatnonzero(examples.splits == TRAIN)
    labels, rng = examples.labels[train], np.random.default_rng(seed)
    chosen = np.zeros(len(examples), bool)
    for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        chosen[train[rng.permutation(members)[: max(1, round(share * len(members)))]]] = True
    return chosen
