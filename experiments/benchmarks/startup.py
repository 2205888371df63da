"""How soon every command answers `--help` and a wrong argument."""

import pkgutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import data_prep
import experiments
from dbt_tf.cli import commands
from experiments.benchmarks.measuring import Options, Row, interleaved


def startup(options: Options) -> Iterator[Row]:
    peer, works = "import tensorflow", {}
    for command in options.size(command_lines(), ["dbt_tf train"]):
        for flag, status in (("--help", 0), ("--wrong", 2)):
            works[f"{command} {flag}"] = partial(_python, ["-m", *command.split(), flag], status)
    times = interleaved({**works, peer: partial(_python, ["-c", peer], 0)}, options.size(3, 1))
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    slowest = max(works, key=medians.__getitem__)
    work = f"The slowest of {len(works)} calls with `--help` or a wrong flag, against importing TensorFlow"
    yield Row(work, f"`{slowest}`", f"{medians[peer]:.1f} s", times[slowest], " s", most=0.5)


def command_lines() -> list[str]:
    lines = [f"dbt_tf {module.name}" for module in pkgutil.iter_modules(commands.__path__)]
    for folder in map(Path, (*data_prep.__path__, *experiments.__path__)):
        for path in sorted(folder.rglob("*.py")):
            if '\nif __name__ == "__main__":' in path.read_text(encoding="utf-8"):
                lines.append(
                    ".".join(path.relative_to(folder.parent).with_suffix("").parts).removesuffix(".__main__")
                )
    return lines


def _python(arguments: list[str], status: int) -> None:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(f"python {' '.join(arguments)} ended with {done.returncode}: {done.stderr}")
