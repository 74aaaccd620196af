"""A state from one map of parities: by iterative maximum likelihood on QuTiP's operators, or by CVXPY.

Both are told the cutoff, and the time to build their operators does not count.
"""

import json
import sys
import time

import numpy as np
import qutip

question = json.load(sys.stdin)
axis, levels, parity = np.array(question["axis"]), question["levels"], np.ravel(question["parity"])
roomy = levels + 60
flip = (1j * np.pi * qutip.num(roomy)).expm()
# D(α) Π D(α)† = D(2α) Π, and a rotation gives every direction from one displacement.
doubled = 2**0.5 * (axis + 1j * axis[:, None]).ravel()
radii, ring = np.unique(np.abs(doubled).round(10), return_inverse=True)
along_q = np.array([(qutip.displace(roomy, radius) * flip).full()[:levels, :levels] for radius in radii])
turns = np.exp(1j * np.angle(doubled)[:, None] * np.arange(levels))
operators = (turns[:, :, None] * along_q[ring] * turns.conj()[:, None]).reshape(len(parity), -1)


def iterative():
    """Lvovsky's RρR, with every sum over pixels as one matrix product."""
    density, identity = np.eye(levels) / levels, np.eye(levels)
    for _ in range(5000):
        expected = (operators @ density.conj().ravel()).real
        even, odd = (1 + parity) / (1 + expected), (1 - parity) / (1 - expected)
        weight = (even + odd).sum() * identity + ((even - odd) @ operators).reshape(levels, levels)
        before, density = density, weight @ density @ weight
        density /= density.trace()
        if np.linalg.norm(density - before) < 1e-5:
            break
    return density


def convex():
    density = cvxpy.Variable((levels, levels), hermitian=True)
    entries = cvxpy.vec(density, "C")
    expected = operators.real @ cvxpy.real(entries) + operators.imag @ cvxpy.imag(entries)
    physical = [density >> 0, cvxpy.real(cvxpy.trace(density)) == 1]
    cvxpy.Problem(cvxpy.Minimize(cvxpy.sum_squares(expected - parity)), physical).solve(solver="SCS")
    return density.value


if question["method"] == "convex":
    import cvxpy
start = time.process_time()
found = {"iterative": iterative, "convex": convex}[question["method"]]()
print(json.dumps([time.process_time() - start, found.real.tolist(), found.imag.tolist()]))
