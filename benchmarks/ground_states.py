"""How often the solvers are right, refuse or are wrong, on Hamiltonians made to trap them.

python -m benchmarks.ground_states [DRAWS OF EACH KIND] [FIRST SEED]
"""

import sys
from collections import Counter, defaultdict

from benchmarks.harness import print_table
from tests.spins.hamiltonians import KINDS, random_field_verdict, random_rung_verdict, verdicts

OUTCOMES = ("right", "refused", "wrong")


def rows(draws, first_seed):
    def row(name, solver, found):
        counts = Counter(found)
        return name, solver, *(counts[outcome] for outcome in OUTCOMES)

    small = defaultdict(list)
    for kind in KINDS:
        for seed in range(first_seed, first_seed + draws):
            for solver, verdict in verdicts(kind, seed).items():
                small[solver].append(verdict)
    for solver, found in small.items():
        yield row("many kinds, 7 to 10 sites", solver, found)
    for solver, chains in (("auto", 200), ("dmrg", 2 * draws)):
        found = (random_field_verdict(first_seed + number, solver) for number in range(chains))
        yield row("random-field Ising chains, 18 to 40 sites", solver, found)
    found = (random_rung_verdict(first_seed + number) for number in range(draws))
    yield row("crossed ladders with random rungs, 24 to 36 sites", "auto", found)


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 30
    first_seed = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    print_table(["Hamiltonians", "solver", *OUTCOMES], rows(draws, first_seed))
