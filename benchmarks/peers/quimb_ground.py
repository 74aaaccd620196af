"""quimb's sparse diagonalisation and every pair's density matrix, up to 20 sites; beyond that, its two-site DMRG."""

import time
from itertools import combinations

import numpy as np
import quimb
import quimb.tensor as qtn
from ladder import climb
from quimb.operator import HilbertSpace, SparseOperatorBuilder


def solve(system, bond):
    start, sites = time.perf_counter(), system["sites"]
    terms = [(weight, *((" xyz"[axis], site) for site, axis in string)) for weight, string in system["terms"]]
    builder = SparseOperatorBuilder(terms, HilbertSpace(range(sites)))
    if sites <= 20:
        (energy,), ket = quimb.eigh(builder.build_sparse_matrix().real, k=1)
        for pair in combinations(range(sites), 2):
            quimb.ptr(ket, [2] * sites, pair)
    else:
        mpo = builder.build_mpo()
        mpo.apply_to_arrays(np.real)
        dmrg = qtn.DMRG2(mpo, bond_dims=[8, 16, 32, bond], cutoffs=1e-12, p0=qtn.MPS_rand_state(sites, 8, seed=bond))
        dmrg.opts["local_eig_tol"] = 1e-6
        dmrg.solve(tol=1e-7, max_sweeps=16, sweep_sequence="RL")
        energy = dmrg.energy
    return time.perf_counter() - start, energy


for size in (8, 22):  # its compiled parts load
    solve({"sites": size, "terms": [(1, [(i, 1), (i + 1, 3)]) for i in range(size - 1)]}, 32)
climb(solve, [(48,), (64,), (128,)])
