"""A DMRG peer starts anew with ever larger schedules, until it is within 1e-6 of qdist's energy.

Being told when it has stuck favours it. So does being asked for the state alone, with no certificate and no labels.
"""

import json
import sys


def climb(solve, schedules):
    """Prints each system's seconds, and whether it got there. `solve` gives the seconds and the energy."""
    answers = []
    for system in json.load(sys.stdin):
        total = 0
        for schedule in schedules:
            seconds, energy = solve(system, *schedule)
            total += seconds
            if reached := bool(energy < system["energy"] + 1e-6):
                break
        answers.append((total, reached))
    print(json.dumps(answers))
