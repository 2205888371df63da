"""That the benchmarks run and judge rightly. No speed is asserted."""

from dataclasses import replace

import keras
import pytest
import tensorflow as tf

from experiments import cifar
from experiments.benchmarks import __main__ as benchmarks
from experiments.benchmarks import measuring, memory
from experiments.benchmarks.measuring import Row


def test_a_target_is_held_against_the_median_of_the_paired_ratios():
    ours, peer = [1, 2, 3, 4, 50], [1, 1, 2, 2, 100]
    assert Row.of_times("w", ours, peer, most=1.2).cells() == [
        "w",
        "3 s",
        "2 s",
        "1.50x (1.00 to 2.00)",
        "at most 1.2x",
        "**no**",
    ]
    assert Row.of_rates("w", 6, ours, peer, least=0.6).cells()[1:] == [
        "2/s",
        "3/s",
        "0.67x (0.50 to 1.00)",
        "at least 0.6x",
        "yes",
    ]


def test_rounds_alternate_and_the_first_does_not_count(monkeypatch):
    calls = []
    monkeypatch.setattr(measuring, "seconds", lambda work: work() or len(calls))
    times = measuring.interleaved({name: lambda name=name: calls.append(name) for name in "ab"}, rounds=2)
    assert times == {"a": [4, 5], "b": [3, 6]}


@pytest.mark.exhaustive
def test_the_command_prints_rows_and_says_what_it_left_out(capsys):
    benchmarks.main(["ijb", "large_pack", "--quick", "mining"])
    printed = capsys.readouterr().out
    assert "| 0.00 points |" in printed
    assert "Opening a pack of 1,000 records" in printed
    assert "not measured: give --photos" in printed


def test_an_unknown_benchmark_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        benchmarks.main(["ijbc"])
    assert "unknown benchmark 'ijbc'. Choose from: dbt_step," in capsys.readouterr().err


def test_a_step_keeps_each_layers_input_once():
    layers = [keras.layers.Dense(5, "relu"), keras.layers.Reshape((5,)), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((3,)), *layers])

    @tf.function(autograph=False)
    def gradients(x):
        with tf.GradientTape() as tape:
            loss = model(x)
        return tape.gradient(loss, model.trainable_weights)

    kept = memory._read_backwards(gradients.get_concrete_function(tf.TensorSpec([7, 3])).graph)
    assert sum(map(memory._bytes, kept)) == 7 * (3 + 5 + 1) * 4  # and the first gradient


def test_a_recipes_activations_grow_with_its_rows_and_its_state_does_not():
    recipe = replace(cifar.SMALL, image_size=16)
    (few, state), (many, same) = (memory.kept_bytes(cifar.EXPERIMENT, recipe, 10, rows) for rows in (8, 16))
    assert (many / few, same) == (pytest.approx(2, rel=0.02), state)
