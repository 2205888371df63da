"""Times work in turns with its peer, so that a busy moment of the machine slows both."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
PEERS = Path(__file__).parent / "peers"

# A process's peak memory starts from that of its parent, so a small process launches the measured one.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_maxrss, used.ru_utime + used.ru_stime)
sys.exit(status)
"""
_BYTES_IN_MAXRSS = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Usage:
    """What a process took, from its start to its end."""

    seconds: float
    peak_gigabytes: float
    processor_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_gigabytes:.2f} GB"


def run_python(*arguments: object) -> Usage:
    """Run a new Python with these arguments, and return its time and peak memory. It needs Linux or macOS."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run([sys.executable, "-c", _LAUNCHER, *command], capture_output=True, text=True)
    if done.returncode != 0:
        raise ChildProcessError(f"{' '.join(command)} failed: {done.stderr[-1000:]}")
    seconds, peak, processor = map(float, done.stdout.split())
    return Usage(seconds, peak * _BYTES_IN_MAXRSS / 1e9, processor)


def run_command(*arguments: object) -> Usage:
    """Run `dbt-tf` with these arguments in a new process."""
    return run_python("-m", "dbt_tf", *arguments)


def in_turns(works: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Return what each work gives in each round. Their order reverses from round to round."""
    results: dict[str, list[T]] = {name: [] for name in works}
    order = list(works)
    for _ in range(rounds):
        for name in order:
            results[name].append(works[name]())
        order.reverse()
    return results


def seconds_in_turns(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Return the seconds that each work takes in each round, after one call to warm it up."""

    def timed(work: Callable[[], object]) -> Callable[[], float]:
        def seconds() -> float:
            began = time.perf_counter()
            work()
            return time.perf_counter() - began

        return seconds

    in_turns(works, rounds=1)
    return in_turns({name: timed(work) for name, work in works.items()}, rounds)


def median_usage(rounds: Sequence[Usage]) -> Usage:
    return Usage(*map(statistics.median, zip(*map(astuple, rounds), strict=True)))


def time_ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Return the median over the rounds of our seconds divided by theirs, and the median of each."""
    ratio = statistics.median(own / other for own, other in zip(ours, theirs, strict=True))
    return f"{ratio:.2f}x ({statistics.median(ours):.3g} s against {statistics.median(theirs):.3g} s)"


def usage_ratio(ours: Sequence[Usage], theirs: Sequence[Usage]) -> str:
    """Return our time, our processor time and our peak memory as multiples of theirs."""
    times = time_ratio([usage.seconds for usage in ours], [usage.seconds for usage in theirs])
    processor = time_ratio(*([usage.processor_seconds for usage in side] for side in (ours, theirs)))
    own, other = median_usage(ours).peak_gigabytes, median_usage(theirs).peak_gigabytes
    memory = f"{own / other:.2f}x ({own:.2f} GB against {other:.2f} GB)"
    return f"time {times}, processor time {processor}, memory {memory}"
