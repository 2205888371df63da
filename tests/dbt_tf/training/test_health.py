import pytest

from dbt_tf.training.log import collapse_warnings


@pytest.mark.parametrize(
    ("accuracies", "batch_size", "collapsed"),
    [
        ([0, 0.06, 0.145, 0.057, 0.003], 64, True),
        ([0.5, 0.06, 0.145, 0.1], 64, False),
        ([0, 0.2, 0], 2, False),
        ([0], 64, False),
    ],
    ids=["collapsed", "a dip", "too few rows to tell", "one step"],
)
def test_a_collapse_is_told_from_noise(accuracies, batch_size, collapsed):
    curve = [[1 + 50 * number, value] for number, value in enumerate(accuracies)]
    warnings = collapse_warnings(curve, batch_size)
    assert ["fell from 14.5% to 0.3%" in text for text in warnings] == [True] * collapsed
