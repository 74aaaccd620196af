"""TeNPy's two-site DMRG, conserving the total Z where the Hamiltonian does."""

import time
import warnings

from ladder import climb
from tenpy import MPS, Chain, CouplingModel, MPOModel, SpinHalfSite, TwoSiteDMRGEngine


def solve(system, bond, mixer):
    start, sites = time.perf_counter(), system["sites"]
    hops = {tuple(map(tuple, string)) for _, string in system["terms"] if string[0][1] == 2}
    lattice = Chain(sites, SpinHalfSite("Sz" if hops else None), bc="open")
    model = CouplingModel(lattice)
    for weight, string in system["terms"]:
        places = [(site, 0) for site, _ in string]
        if not hops or string[0][1] == 3:
            model.add_local_term(weight, [(f"Sigma{' xyz'[axis]}", (site, 0)) for site, axis in string])
        elif string[0][1] == 2:  # with its XX
            model.add_local_term(2 * weight, list(zip(("Sp", "Sm"), places, strict=True)), plus_hc=True)
    state = MPS.from_lat_product_state(lattice, [["up"], ["down"]], allow_incommensurate=True)
    options = {"trunc_params": {"chi_max": bond, "svd_min": 1e-6}, "mixer": mixer, "max_E_err": 1e-9, "max_sweeps": 30}
    energy, _ = TwoSiteDMRGEngine(state, MPOModel(lattice, model.calc_H_MPO()), options | {"combine": True}).run()
    return time.perf_counter() - start, energy


warnings.simplefilter("ignore")
climb(solve, [(48, False), (64, True), (128, True)])
