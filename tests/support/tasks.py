"""Opens a task straight from a resolved recipe, without a command's flags."""

from dbt_tf.data.reading import read_examples
from dbt_tf.training.tasks.task import open_task


def task_of(recipe, data, *noise):
    return open_task(recipe, read_examples(data, recipe), noise)
