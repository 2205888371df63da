"""Remakes the figures of docs/results.md, and prints a table for each benchmark.

    python -m benchmarks --samples samples animals early-exit
    python -m benchmarks scores --stage replicate

The runs are kept in --out, so the same command resumes. Take timings on an idle machine.
"""

from pathlib import Path
from pkgutil import resolve_name

from dbt_tf.cli.startup import Parser, existing, user_errors
from dbt_tf.reporting.rows import markdown
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.progress import say

# Each part's function, which is imported only when it runs, and its line of help.
_PARTS = {
    "animals": ("presets:animals", "the pretrained preset on photos, with its gates"),
    "sounds": ("presets:sounds", "the pretrained preset on sounds"),
    "speakers": ("presets:speakers", "its accuracy and its gate on a new speaker"),
    "cifar": ("presets:cifar", "the presets pretrained and finetune, on 1,000 labels"),
    "sound-gates": ("sound_gates:sound_gates", "the gate's scores on 22 problems of sound"),
    "noisy-words": (
        "noisy_words:noisy_words",
        "words under unheard sounds, with the head and with its rivals",
    ),
    "birds": ("labelled_events:birds", "the calls of one bird in field recordings"),
    "other-recordings": ("labelled_events:other_recordings", "birdsong and meetings, which it downloads"),
    "weighted-means": ("places:weighted_means", "the weighted mean on tiles, everyday sounds and animals"),
    "place-costs": ("places:place_costs", "the time and memory that the weighted mean adds"),
    "early-exit": ("onnx_exports:early_exit", "what the early exit saves, and what it loses"),
    "int8": ("onnx_exports:int8", "the size, speed and accuracy of 8-bit weights"),
    "recordings": ("recorded_events:recordings", "events found in recordings and in a video"),
    "recorded-words": ("recorded_events:recorded_words", "spoken words found in recordings"),
    "recording-speed": ("recorded_events:recording_speed", "the time and memory that a recording takes"),
    "faces": ("named_faces:faces", "the people and the strangers whom the preset faces names"),
    "filmed-faces": ("filmed_faces:filmed_faces", "the same in a made-up video"),
    "strangers": (
        "named_faces:strangers",
        "the strangers who pass the threshold of small or blurred galleries",
    ),
    "step": ("step_cost:step", "a step of DBT against one of plain Keras"),
    "naming-speed": ("named_faces:naming_speed", "naming faces against a script"),
    "commands": ("whole_commands:commands", "the time and memory of each command"),
}
_SCORES = "scores"  # the one part that measures nothing


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_intermixed_args(argv)
    if args.samples is None and set(args.parts) != {_SCORES}:
        parser.error(f"every benchmark but {_SCORES} needs --samples")
    for part in args.parts:
        if part == _SCORES:
            from benchmarks.paired_tables import stage_tables

            print(stage_tables(args.scores, args.stage, args.against), end="\n\n")
        else:
            print(_measure(part, args.samples, args.out, args.quick), end="\n\n", flush=True)


def _measure(part: str, samples: Path, out: Path, quick: bool) -> str:
    """Run one part, and return its table."""
    start_tensorflow()
    from benchmarks.bench import Bench

    out.mkdir(parents=True, exist_ok=True)
    function = resolve_name(f"benchmarks.{_PARTS[part][0]}")
    rows = []
    for figure, value in function(Bench(samples.resolve(), out.resolve(), quick)):
        say(f"{figure}: {value}")  # at once, so that an interruption loses nothing
        rows.append([figure, value])
    return markdown([f"`{part}`", "Value"], rows)


def _parser() -> Parser:
    parts = {name: about for name, (_, about) in _PARTS.items()}
    parts[_SCORES] = "the paired tables of a study's stored scores"
    listing = "\n".join(f"  {name:18}{about}" for name, about in parts.items())
    parser = Parser("benchmarks", description=__doc__, epilog=f"benchmarks:\n{listing}")
    add = parser.add_argument
    add("parts", nargs="+", choices=parts, metavar="NAME", help="one or more of those below")
    add("--samples", type=existing, metavar="DIR", help="the data that docs/results.md lists")
    add("--out", type=Path, default="runs/benchmarks", metavar="DIR", help="default: %(default)s")
    add("--quick", action="store_true", help="shrink step, naming-speed and commands, to see that they run")
    add = parser.add_argument_group(f"the benchmark {_SCORES}").add_argument
    add("--scores", type=Path, default="docs/results.jsonl", metavar="FILE", help="default: %(default)s")
    add("--stage", default="*", metavar="PATTERN", help="default: all stages")
    add("--against", metavar="ARM", help="the arm that gains are measured from. Default: the baseline")
    return parser


if __name__ == "__main__":
    main()
