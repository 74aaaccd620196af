"""Cavity states and what a lab would measure of them, all by QuTiP."""

import numpy as np
import qutip

KERR = "0.5 ad^2 a^2"
AXIS = np.linspace(-4, 4, 32)


def cat(alpha, coherence=1.0, levels=20):
    plus, minus = qutip.coherent(levels, alpha), qutip.coherent(levels, -alpha)
    fringes = plus * minus.dag() + minus * plus.dag()
    return (plus.proj() + minus.proj() + coherence * fringes).unit()


def displaced_thermal(photons, alpha, levels=20):
    shift = qutip.displace(levels, alpha)
    return shift * qutip.thermal_dm(levels, photons) * shift.dag()


def fock_mixture(weights, levels=20):
    return sum(weight * qutip.fock_dm(levels, n) for n, weight in weights.items())


def exact(state):
    numbers, fine = np.arange(state.shape[0]), np.linspace(-7, 7, 141)
    return {
        "purity": state.purity(),
        "parity": state.diag().real @ (-1.0) ** numbers,
        "photons": state.diag().real @ numbers,
        "negativity": (-qutip.wigner(state, fine, fine)).clip(0).sum() * 0.1**2,
    }


def measured(wigner, shots, rng, contrast=1.0, offset=0.0):
    even = rng.binomial(shots, ((1 + contrast * np.pi * wigner + offset) / 2).clip(0, 1))
    return (2 * even / shots - 1) / np.pi


def evolved(state, time, rate, sign=1, kerr=0.5, dephasing=0.05):
    a = qutip.destroy(state.shape[0])
    jumps = [np.sqrt(rate) * a, np.sqrt(dephasing * rate) * a.dag() * a]
    return qutip.mesolve(
        sign * kerr * a.dag() ** 2 * a**2, state, [0, time], jumps, options={"nsteps": 10**6}
    ).final_state


def deviations(found, truth, row=0):
    """How many bars each quantity lies from the truth."""
    return {name: (found[name][row] - value) / found[f"{name}_error"][row] for name, value in truth.items()}
