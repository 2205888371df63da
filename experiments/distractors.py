"""Rank-1 identification with animal faces in the gallery, for finished face runs (Table 2, Fig. 4).

    python -m experiments.distractors baseline-0 baseline-1 dbt-0 --ijb IJBB --distractors animals

The hard subset is the probes whose best match, for the first RUN, is a distractor.
That run scores 0 on it by definition, so the subset favours any other. So give a
baseline first, and judge DBT against a second baseline of another seed.

mistakes.png sets people beside animals, which can demean them. Look before you share it.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from dbt_tf.cli.startup import Parser, existing, user_errors
from dbt_tf.utils.files import write_bytes
from dbt_tf.utils.progress import say, warn
from experiments.face_runs import HELD_OUT_HELP, open_runs, runs_parser

if TYPE_CHECKING:
    import numpy as np

    from dbt_tf.paper.distractors import Distractors

_MISTAKES_SHOWN = 10


@user_errors()
def main(argv: list[str] | None = None) -> None:
    args = (parser := _parser()).parse_args(argv)
    if bool(args.gallery) != bool(args.probes):
        parser.error("--gallery and --probes go together")
    runs = open_runs(args)
    from dbt_tf.evaluation.statistics import share
    from dbt_tf.paper import distractors
    from dbt_tf.paper.distractors import held_out_people

    if args.ijb:
        lineup = distractors.ijb_lineup(args.ijb)
    elif args.gallery:
        lineup = distractors.folder_lineup(args.gallery, args.probes)
    else:
        lineup = distractors.people_lineup(held_out_people(args.held_out, runs))
    protocol = distractors.Distractors(lineup, args.distractors)
    evaluations = [protocol.score(run) for run in runs]

    print(*evaluations[0].notes.values())
    for run, evaluation in zip(runs, evaluations, strict=True):
        found, hard = (
            distractors.outcomes(evaluation),
            distractors.hits_on_hard_subset(evaluation, evaluations[0]),
        )
        print(run.title)
        print(f"  distractors/rank1 {share(found.hits)}")
        print(f"  distractors/rank1_without {share(found.right)}")
        print(f"  distractors/lost {share(found.distractor >= 0)}")
        if len(hard):
            print(f"  distractors/rank1_hard {share(hard)} on {len(hard):,} probes")
    rivals = distractors.outcomes(evaluations[0]).distractor
    if (picture := _picture(protocol, rivals, runs[0].recipe.method)) is None:
        say(f"{runs[0].path} lost no probe to a distractor, so there is no hard subset and no picture")
        return
    write_bytes(args.out, picture)
    print(f"picture: {args.out}")
    if len({run.recipe.seed for run in runs if run.recipe.method == runs[0].recipe.method}) < 2:
        warn("the hard subset favours every run but the first. Add a second seed of that one")


def _picture(protocol: "Distractors", rivals: "np.ndarray", title: str) -> bytes | None:
    """Draw probes over the distractors that they lost to, with as many different ones as possible."""
    import numpy as np

    from dbt_tf.faces.alignment import SIDE
    from dbt_tf.paper.figures import picture_rows

    if not len(lost := np.flatnonzero(rivals >= 0)):
        return None
    firsts = lost[np.sort(np.unique(rivals[lost], return_index=True)[1])]
    shown = np.concatenate([firsts, np.setdiff1d(lost, firsts)])[:_MISTAKES_SHOWN]
    rows = {
        "probe": protocol.lineup.portraits.load(shown, SIDE),
        "best match": protocol.images.load(rivals[shown], SIDE),
    }
    return picture_rows(f"{title}: {len(shown)} of the {len(lost):,} probes lost to a distractor", rows)


def _parser() -> Parser:
    parser = runs_parser("distractors", __doc__)
    add, one_of = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    add(
        "--distractors",
        type=existing,
        metavar="DIR",
        required=True,
        help="crops that were not in the runs' noise",
    )
    one_of("--ijb", type=existing, metavar="DIR", help="IJBB or IJBC, with its 1N files")
    one_of("--held-out", type=existing, metavar="DIR", help=HELD_OUT_HELP)
    one_of("--gallery", type=existing, metavar="DIR", help="aligned faces, in a folder per person")
    add("--probes", type=existing, metavar="DIR", help="other images of people in --gallery, laid out alike")
    add("--out", type=Path, default="mistakes.png", metavar="FILE", help="default: %(default)s")
    return parser


if __name__ == "__main__":
    main()
