"""block2's SU(2) DMRG, started anew with ever larger schedules until it is within 1e-6 of the given energy.

Being told when it has stuck favours it.
"""

import json
import sys
import tempfile
import time

from pyblock2.driver.core import DMRGDriver, SymmetryTypes


def solve(couplings, bond, noisy_sweeps):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        driver = DMRGDriver(scratch=scratch, symm_type=SymmetryTypes.SU2, n_threads=1)
        driver.bw.b.Random.rand_seed(bond)
        start = time.perf_counter()
        driver.initialize_system(n_sites=len(couplings) + 1, heis_twos=1, spin=0)
        builder = driver.expr_builder()
        for site, coupling in enumerate(couplings):  # σ·σ = 4 S·S, and S·S = −(√3/2) (T + T)₀
            builder.add_term("(T+T)0", [site, site + 1], -2 * 3**0.5 * coupling)
        mpo = driver.get_mpo(builder.finalize(adjust_order=False), iprint=0)
        energy = driver.dmrg(
            mpo,
            driver.get_random_mps(tag="state", bond_dim=bond // 2),
            n_sweeps=40,
            tol=1e-8,
            bond_dims=[bond // 2] * 2 + [bond],
            noises=[1e-3] * noisy_sweeps + [1e-5] * 2 + [0],
            thrds=[1e-8] * noisy_sweeps + [1e-12],
            iprint=0,
        )
        return time.perf_counter() - start, energy


answers = []
for couplings, target in json.load(sys.stdin):
    times = []
    for bond, noisy_sweeps in [(48, 4), (64, 6), (96, 8), (128, 10), (192, 12)]:
        seconds, energy = solve(couplings, bond, noisy_sweeps)
        times.append(seconds)
        if energy < target + 1e-6:
            break
    answers.append((times[0], sum(times), len(times) > 1, energy > target + 1e-6))
print(json.dumps(answers))
