"""block2's SU(2) DMRG, timed to the first sweep within 1e-6 of a given energy. Knowing when to stop favours it."""

import json
import sys
import tempfile
import time

from pyblock2.driver.core import DMRGDriver, SymmetryTypes

SWEEPS = 30


def solve(couplings, sweeps):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        driver = DMRGDriver(scratch=scratch, symm_type=SymmetryTypes.SU2, n_threads=1)
        driver.bw.b.Random.rand_seed(1)
        start = time.perf_counter()
        driver.initialize_system(n_sites=len(couplings) + 1, heis_twos=1, spin=0)
        builder = driver.expr_builder()
        for site, coupling in enumerate(couplings):  # σ·σ = 4 S·S, and S·S = −(√3/2) (T + T)₀
            builder.add_term("(T+T)0", [site, site + 1], -2 * 3**0.5 * coupling)
        mpo = driver.get_mpo(builder.finalize(adjust_order=False), iprint=0)
        state = driver.get_random_mps(tag="state", bond_dim=24)
        schedule = {
            "bond_dims": [24, 24, 48, 48, 64],
            "noises": [1e-3] * 4 + [1e-5] * 2 + [0],
            "thrds": [1e-8] * 4 + [1e-12],
        }
        driver.dmrg(mpo, state, n_sweeps=sweeps, tol=1e-9, iprint=0, **schedule)
        return time.perf_counter() - start, [float(energies[0]) for energies in driver.get_dmrg_results()[2]]


answers = []
for couplings, target in json.load(sys.stdin):
    seconds, energies = solve(couplings, SWEEPS)
    reached = [sweep for sweep, energy in enumerate(energies, 1) if energy < target + 1e-6]
    if reached and reached[0] < len(energies):
        seconds, energies = solve(couplings, reached[0])
    answers.append((seconds, min(energies)))
print(json.dumps(answers))
