"""dynamiqs on the fiducial sequences of some references, batched over them and the rates, after its compilation."""

import json
import os
import sys
import time

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
import dynamiqs as dq
import jax
import numpy as np

arrays = np.load(path := json.load(sys.stdin))
a, rates = dq.destroy(len(arrays["hamiltonian"])), arrays["rates"][:, None, None, None]
hamiltonian = dq.asqarray(arrays["hamiltonian"], layout=dq.dia)
jumps = [a * rates**0.5, dq.number(a.shape[0]) * (rates * arrays["dephasing"]) ** 0.5]
options = {"progress_meter": False, "cartesian_batching": False, "method": dq.method.Tsit5(max_steps=10**6)}


def sequences():
    away = dq.mesolve(hamiltonian, jumps, arrays["references"], np.append(0, arrays["durations"] / 2), **options).states
    ends = [
        dq.mesolve(-hamiltonian, jumps, away[:, :, n], np.array([0, tau / 2]), **options).final_state
        for n, tau in enumerate(arrays["durations"], 1)
    ]
    return jax.block_until_ready([dq.wigner(end, xvec=arrays["q"], yvec=arrays["p"], hbar=1)[2] for end in ends])


sequences()
start, maps = time.perf_counter(), sequences()
seconds = time.perf_counter() - start
np.savez(path, maps=np.array(maps).swapaxes(-1, -2))  # it indexes them [q, p]
print(json.dumps(seconds))
