"""Do `predict`'s error bars hold on hostile states? Repeating the command resumes it.

python -m benchmarks.hostile [--seed S] [--model NAME] [--tuned] [chirp rainbow …]
"""

import argparse

from benchmarks.harness import ROOT, print_row
from benchmarks.hostile.scoring import FAMILIES, UNTUNED, Outcome, case_of, outcome, trained

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*")
parser.add_argument("--seed", type=int, default=15)
parser.add_argument("--model")
parser.add_argument("--tuned", action="store_true", help="the families that the constants were chosen on")
given, outcomes = parser.parse_args(), []
for name in given.names or [name for name in FAMILIES if (name in UNTUNED) != given.tuned]:
    case, rng = case_of(name, given.seed)
    folder = ROOT / "out" / "hostile" / "-".join([name, str(given.seed), *filter(None, [given.model])])
    outcomes.append(outcome(case, trained(case, rng, folder, model=given.model)))
    if len(outcomes) == 1:
        print_row(header := ["family", *outcomes[0].figures()])
        print_row(["---"] * len(header))
    print_row([name, *outcomes[-1].figures().values()])
print_row(["all", *Outcome.joined(outcomes).figures().values()])
