import numpy as np
import pytest
import qutip
from hypothesis import given
from hypothesis import strategies as st

from qdist import QdistError
from qdist.bosons.operators import InitialState, hamiltonian_matrix, to_densities, to_vectors
from qdist.bosons.recipe import MapRecipe
from qdist.bosons.simulator import MapSimulator
from qdist.bosons.wigner import mass_outside, wigner_maps
from qdist.schema.maps import Grid, pixel_noise, with_shot_noise

GRID = {"q": (-4, 4.5, 21), "p": (-4.2, 4, 17)}  # neither square nor centred, so that no mirror image passes
TIMES = {"horizon": 0.2, "test_step": 0.5, "test_horizon": 1}
TIGHT = {"atol": 1e-11, "rtol": 1e-9, "nsteps": 10**6}


def simulated(state, trained, **keys):
    recipe = MapRecipe(
        **{"family": "oscillator", "rates": (0.3, 0.7), "grid": GRID, "times": TIMES, "cutoff": 24} | keys,
        states={"train": 0, "test": 0, "named": [state]},
    )
    conditions = recipe.draw_conditions()[0]
    return recipe, MapSimulator(recipe, conditions, recipe.survey(conditions)[0], trained)


def evolved(hamiltonian, state, duration, jumps):
    return qutip.mesolve(hamiltonian, state, [0, duration], jumps, options=TIGHT).final_state


@pytest.mark.parametrize(
    ("text", "hamiltonian", "name", "ket"),
    [
        ("kerr", lambda a: 1.2 * a.dag() ** 2 * a**2, "coherent 0.8-0.45j", qutip.coherent(24, 0.8 - 0.45j)),
        (
            "squeezing",
            lambda a: -a.dag() * a + 0.5 * a.dag() ** 2 * a**2 - a - a.dag(),
            "cat 1+0.5j",
            (qutip.coherent(24, 1 + 0.5j) + qutip.coherent(24, -1 - 0.5j)).unit(),
        ),
        (
            "0.3j a†^2 - 0.3j a^2 + n^2 + 0.2 a adag",
            lambda a: 0.3j * (a.dag() ** 2 - a**2) + (a.dag() * a) ** 2 + 0.2 * a * a.dag(),
            "fock 2",
            qutip.basis(24, 2),
        ),
        ("0.7 n", lambda a: 0.7 * a.dag() * a, "squeezed 0.2+0.2j", qutip.squeeze(24, 0.2 + 0.2j) * qutip.basis(24)),
    ],
)
def test_markovian_maps_agree_with_qutip(text, hamiltonian, name, ket):
    recipe, pairs = simulated(name, 1, hamiltonian=text)
    a = qutip.destroy(24)
    h, (low, high) = hamiltonian(a), ([np.sqrt(k) * a, np.sqrt(k / 20) * a.dag() * a] for k in recipe.rates)
    reference = evolved(h, ket, 0.15, low)
    block, (tested, labels) = pairs.shots(0, 3 * 2, 2)[0], simulated(name, 0, hamiltonian=text)[1].shots(0, 0, 2)
    assert (block["time"].tolist(), block["tau"].tolist()) == ([0.15, 0.15], [0.1, 0.2])
    for ours, state in [
        (block["reference"], reference),
        (block["noisy"][1, 1], evolved(-h, evolved(h, reference, 0.1, high), 0.1, high)),
        (tested["noisy"][1, 1], evolved(h, ket, 1, high)),
        (labels["ideal"][1], evolved(h, ket, 1, [])),
    ]:
        np.testing.assert_allclose(ours, qutip.wigner(state, *recipe.grid.axes), atol=1e-5)


def test_maps_with_memory_agree_with_qutip_and_the_bath_carries_over():
    memory, levels, frequency = {"loss_levels": 3, "dephasing_levels": 3}, 12, np.pi / 2
    keys = {"hamiltonian": "squeezing", "bath": "memory", "memory": memory, "cutoff": levels, "dephasing": 0.3}
    recipe, pairs = simulated("coherent 0.34+0.97j", 1, **keys | {"times": TIMES | {"horizon": 0.6}})
    a, b, c = (qutip.expand_operator(qutip.destroy(n), [levels, 3, 3], k) for k, n in enumerate([levels, 3, 3]))
    own, jumps = -a.dag() * a + 0.5 * a.dag() ** 2 * a**2 - a - a.dag(), [frequency**0.5 * b, frequency**0.5 * c]

    def bath(rate):
        loss, dephasing = np.sqrt(rate * frequency / 2 * np.array([1, 0.3]))
        coupling = loss * a * b.dag() + dephasing * a.dag() * a * c.dag()
        return coupling + coupling.dag() + frequency * (b.dag() * b + c.dag() * c)

    start = qutip.tensor(qutip.coherent(levels, 0.34 + 0.97j), qutip.basis(3), qutip.basis(3))
    reference = evolved(own + bath(0.3), start, 0.6, jumps)
    noisy = evolved(bath(0.7) - own, evolved(bath(0.7) + own, reference, 0.3, jumps), 0.3, jumps)
    block = pairs.shots(0, 12 * 6, 6)[0]
    for ours, state in [(block["reference"], reference), (block["noisy"][-1, 1], noisy)]:
        np.testing.assert_allclose(ours, qutip.wigner(state.ptrace(0), *recipe.grid.axes), atol=1e-3)


def test_a_damped_coherent_state_stays_a_gaussian_that_spirals_in():
    recipe, simulator = simulated("coherent 1.1+0.6j", 0, hamiltonian="0.9 n", dephasing=0)
    q, p = recipe.grid.axes
    alpha = (1.1 + 0.6j) * np.exp(-0.9j - 0.7 / 2)
    expected = np.exp(-((q - 2**0.5 * alpha.real) ** 2) - (p[:, None] - 2**0.5 * alpha.imag) ** 2) / np.pi
    np.testing.assert_allclose(simulator.shots(0, 0, 2)[0]["noisy"][1, 1], expected, atol=1e-6)


@given(st.integers(0, 10**6), st.integers(2, 9))
def test_any_density_matrix_keeps_its_map_and_its_trace_as_a_real_vector(seed, levels):
    state, grid = qutip.rand_dm(levels, seed=seed), Grid(**GRID)
    vector = to_vectors(state.full())
    np.testing.assert_allclose(to_densities(vector), state.full(), atol=1e-14)
    np.testing.assert_allclose(wigner_maps(vector, grid), qutip.wigner(state, *grid.axes), atol=1e-10)
    assert abs(mass_outside(vector, Grid(q=(-8, 8, 8), p=(-8, 8, 8)))) < 1e-6


def test_a_cutoff_that_is_too_small_names_one_that_works():
    with pytest.raises(QdistError, match=r"set cutoff=(\d+)") as refusal:
        simulated("coherent 1.9", 1, hamiltonian="squeezing", cutoff=12)
    needed = int(str(refusal.value).rpartition("=")[2].rstrip("."))
    small, large = (
        simulated("coherent 1.9", 0, hamiltonian="squeezing", cutoff=cutoff)[1].shots(0, 0, 2)[0]["noisy"]
        for cutoff in (needed, needed + 6)
    )
    np.testing.assert_allclose(small, large, atol=3e-5)


def test_a_state_that_leaves_the_grid_is_refused():
    with pytest.raises(QdistError, match="outside the grid"):
        simulated("coherent 2.9", 1, hamiltonian="kerr", cutoff=40)


@pytest.mark.parametrize(("text", "cause"), [("a^2", "not Hermitian"), ("1.2 b", "character 5"), ("n^9", "factors")])
def test_a_bad_hamiltonian_is_refused(text, cause):
    with pytest.raises(QdistError, match=cause):
        hamiltonian_matrix(text, 6)


@pytest.mark.parametrize("text", ["fock 1.5", "dog 1", "cat", "odd-cat 0", "coherent nan"])
def test_a_bad_state_is_refused(text):
    with pytest.raises(QdistError, match="cannot read the state"):
        InitialState.parse(text)


def test_shot_noise_is_that_of_the_parity_and_can_be_read_from_the_map():
    clean = np.broadcast_to(qutip.wigner(qutip.basis(4, 1), *Grid().axes), (200, 48, 48))
    noisy = with_shot_noise(clean, 400, np.random.default_rng(0))
    scores = (noisy - clean) / np.sqrt((1 / np.pi**2 - clean**2) / 400)
    assert abs(scores.mean()) < 4 / scores.size**0.5
    assert abs(scores.var() - 1) < 4 * (2 / scores.size) ** 0.5
    assert pixel_noise(noisy, None).mean() == pytest.approx(pixel_noise(noisy, 400)[0], rel=0.06)
    assert pixel_noise(clean[:1], None)[0] < 1e-7
