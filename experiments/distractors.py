"""Rank-1 identification with animal faces in the gallery, for finished face runs (Table 2, Fig. 4).

    python -m experiments.distractors baseline-0 baseline-1 dbt-0 --ijb IJBB --distractors animals

The hard subset is the probes whose best match, for the first RUN, is a distractor.
That run scores 0 on it by definition, so the subset favours any other. So give a
baseline first, and judge DBT against a second baseline of another seed.
"""

from pathlib import Path

from dbt_tf.cli.scoring import HELD_OUT_HELP, open_runs, scoring_parser
from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.files import write_bytes
from dbt_tf.progress import say


def main(argv: list[str] | None = None) -> None:
    with user_errors():
        args = (parser := _parser()).parse_args(argv)
        if bool(args.gallery) != bool(args.probes):
            parser.error("--gallery and --probes go together")
        runs = open_runs(args)
        from dbt_tf.reporting.statistics import share
        from dbt_tf.scoring import distractors
        from dbt_tf.scoring.protocols import held_out_people

        if args.ijb:
            lineup = distractors.ijb_lineup(args.ijb)
        elif args.gallery:
            lineup = distractors.folder_lineup(args.gallery, args.probes)
        else:
            lineup = distractors.people_lineup(held_out_people(args.held_out, runs))
        protocol = distractors.Distractors(lineup, args.distractors)
        evaluations = [run.score(protocol) for run in runs]

        print(*evaluations[0].notes.values())
        for run, evaluation in zip(runs, evaluations, strict=True):
            found, hard = (
                distractors.outcomes(evaluation),
                distractors.hits_on_hard_subset(evaluation, evaluations[0]),
            )
            print(run)
            print(f"  distractors/rank1 {share(found.hits)}")
            print(f"  distractors/rank1_without {share(found.right)}")
            print(f"  distractors/lost {share(found.distractor >= 0)}")
            if len(hard):
                print(f"  distractors/rank1_hard {share(hard)} on {len(hard):,} probes")
        if (picture := protocol.picture(evaluations[0], runs[0].recipe.method)) is None:
            say(f"{runs[0].path} lost no probe to a distractor, so there is no hard subset and no picture")
            return
        write_bytes(args.out, picture)
        print(f"picture: {args.out}")
        if len({run.recipe.seed for run in runs if run.recipe.method == runs[0].recipe.method}) < 2:
            say("warning: the hard subset favours every run but the first. Add a second seed of that one")


def _parser() -> Parser:
    parser = scoring_parser("distractors", __doc__)
    add, one_of = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    add(
        "--distractors",
        type=Path,
        required=True,
        metavar="DIR",
        help="crops that were not in the runs' noise",
    )
    one_of("--ijb", type=Path, metavar="DIR", help="IJBB or IJBC, with its 1N files")
    one_of("--held-out", type=Path, metavar="DIR", help=HELD_OUT_HELP)
    one_of("--gallery", type=Path, metavar="DIR", help="aligned faces, in a folder per person")
    add("--probes", type=Path, metavar="DIR", help="other images of people in --gallery, laid out alike")
    add("--out", type=Path, default="mistakes.png", metavar="FILE", help="default: %(default)s")
    return parser


if __name__ == "__main__":
    main()
