"""How often a verdict is false, and how often a true one is reached, on planted landscapes.

    python benchmarks/verdicts.py [--studies 64] [--seeds 5] [--only CLAIM]

Prints the rates that docs/verdicts.md and docs/settling.md give. Each file of simulation/ that has
`SCENARIOS` adds its rows.
"""

import argparse
import time

from simulation import frame

HEADINGS = ["claim", "scenario", "false `supported`", "false `refuted`", "power: true", "false"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=64, help="of a scenario, on the boundary")
    parser.add_argument("--seeds", type=int, default=frame.SEEDS, help="of a study")
    parser.add_argument("--only", action="append", metavar="CLAIM", help="repeats")
    options = parser.parse_args()
    scenarios = frame.scenarios()
    if strange := set(options.only or ()) - (known := {one.claim for one in scenarios}):
        parser.error(f"no scenario is about {sorted(strange)}; there are {sorted(known)}")
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for scenario in scenarios:
        if options.only and scenario.claim not in options.only:
            continue
        found = frame.rates(scenario, options.studies, options.seeds)
        most = frame.most_allowed(options.studies)
        false = [f"**{rate:.1%}**" if rate > most else f"{rate:.1%}" for rate in found[:2]]
        row = [f"`{scenario.claim}`", scenario.name, *false, *(f"{r:.0%}" for r in found[2:])]
        print(f"| {' | '.join(row)} |", flush=True)
    print(f"\nBold: above 5% beyond sampling error. {time.process_time():.0f} CPU-seconds.")


if __name__ == "__main__":
    main()
