"""Builds the noise set for speakers: silences that an energy detector finds, plus Gaussian noise.

    python -m data_prep.silence voxceleb1 --out silence

SOURCE is a corpus that experiments.speaker takes. Only its training audio is
read. The set is clips of 4 s, each of several pauses end to end.
"""

import math
from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within, locked, writing_csv
from dbt_tf.utils.storage import claim_folder, read_json, write_json


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("data_prep.silence", description=__doc__)
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="the corpus")
    add("--out", type=Path, required=True, metavar="DIR", help="the noise set's folder")
    add("--count", type=int, metavar="N", help="clips to make (default: all that the source gives)")
    add("--variance", type=float, default=1.0, help="of the Gaussian noise, in 16-bit steps (default: 1)")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    args = parser.parse_args(argv)
    for flag, least in {"count": 1, "variance": 0, "seed": 0}.items():
        if (value := getattr(args, flag)) is not None and not least <= value < math.inf:
            raise InputError(f"--{flag} {value}: expected {least} or more")
    if is_within(args.out, args.source):
        raise InputError(f"--out {args.out}: lies within the source. Choose a folder outside it")
    claim_folder(args.out, "noise.json", "kind", "settings", "finished")
    with locked(args.out):
        write_silence(args.source, args.out, args.count, args.variance, args.seed)


def write_silence(source: Path, out: Path, count: int | None, variance: float, seed: int) -> None:
    import soundfile

    from dbt_tf.data.formats.audio import FULL_SCALE, RATE
    from dbt_tf.data.noise.sets import FORMAT, INDEX
    from dbt_tf.data.noise.silence import CLIP_SECONDS, clip_path, mine_silence
    from dbt_tf.data.reading import read_examples
    from dbt_tf.recipes.recipe import SpeakerRecipe
    from dbt_tf.runs.migrate import inputs_as_begun

    speech = read_examples(source, SpeakerRecipe()).train.rows
    speech = inputs_as_begun(speech, out / INDEX, lambda sounds: sounds.fingerprint())
    settings = {"variance": variance, "seed": seed, "count": count, "sources": speech.fingerprint()}
    state = {"kind": "audio", "settings": settings}
    if (out / INDEX).exists():
        earlier = read_json(out / INDEX, FORMAT, kind=str, settings=dict, finished=bool)
        if earlier["kind"] != "audio" or (earlier["finished"] and earlier["settings"] != settings):
            raise InputError(f"--out {out}: holds a noise set that was made otherwise. Choose a new folder")
    (out / clip_path(0)).parent.mkdir(parents=True, exist_ok=True)
    write_json(out / INDEX, FORMAT, {**state, "finished": False, "clips": 0})

    clips, folder = 0, source.resolve()
    with writing_csv(out / "manifest.csv") as manifest:
        manifest.writerow(("clip", "source", "start_seconds", "end_seconds"))
        for clip in mine_silence(speech, count or 10**9, variance, seed):
            # In 16 bits, rounding would add a twelfth to a variance of one.
            soundfile.write(out / clip_path(clips), clip.samples / FULL_SCALE, RATE, "PCM_24")
            manifest.writerows((clips, folder / path, a / RATE, b / RATE) for path, a, b in clip.sources)
            clips += 1
    write_json(out / INDEX, FORMAT, {**state, "finished": True, "clips": clips})
    print(f"{clips:,} clips of {CLIP_SECONDS} s in {out}")
    if clips < (count or 0):
        raise InputError(
            f"--count {count}: the source gave only {clips:,} clips. They are saved and can be used"
        )


if __name__ == "__main__":
    main()
