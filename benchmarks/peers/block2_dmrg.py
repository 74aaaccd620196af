"""block2's DMRG: with SU(2) symmetry for Heisenberg couplings, and else on Pauli strings."""

import tempfile
import time

from ladder import climb
from pyblock2.driver.core import DMRGDriver, SymmetryTypes


def operator(driver, system):
    if not system["su2"]:
        driver.initialize_system(n_sites=system["sites"], pauli_mode=True)
        spelt = [("".join("IXYZ"[dict(s).get(i, 0)] for i in range(system["sites"])), w) for w, s in system["terms"]]
        return driver.get_mpo_any_pauli(spelt, iprint=0)
    driver.initialize_system(n_sites=system["sites"], heis_twos=1, spin=0)
    builder = driver.expr_builder()
    for weight, ((i, axis), (j, _)) in system["terms"]:
        if axis == 3:  # σ·σ = 4 S·S, and S·S = −(√3/2) (T + T)₀
            builder.add_term("(T+T)0", [i, j], -2 * 3**0.5 * weight)
    return driver.get_mpo(builder.finalize(adjust_order=False), iprint=0)


def solve(system, bond, noisy_sweeps):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        symmetry = SymmetryTypes.SU2 if system["su2"] else SymmetryTypes.SGB
        driver = DMRGDriver(scratch=scratch, symm_type=symmetry, n_threads=1)
        driver.bw.b.Random.rand_seed(bond)
        start = time.perf_counter()
        energy = driver.dmrg(
            operator(driver, system),
            driver.get_random_mps(tag="state", bond_dim=bond // 2),
            n_sweeps=40,
            tol=1e-8,
            bond_dims=[bond // 2] * 2 + [bond],
            noises=[1e-3] * noisy_sweeps + [1e-5] * 2 + [0],
            thrds=[1e-8] * noisy_sweeps + [1e-12],
            iprint=0,
        )
        return time.perf_counter() - start, energy


climb(solve, [(48, 4), (64, 6), (96, 8), (128, 10), (192, 12)])
