"""Exact, differentiable probabilities of records under matrix product states in any gauge.

Tensors are (B, L, D, d, D): B states with bonds of one size. The right boundary is the first vector of its bond,
and the left one is the mixture of the first `mixture`. Records are (B, S, L). No result is divided by the norm.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from qdist.devices import sent
from qdist.mps.sparse_likelihood import SparseTensors, sparse_log_weights
from qdist.mps.state import Mps
from qdist.mps.trees import sites_in_a_leaf, suits_a_tree, tree_log_norms, tree_log_weights

_SAVED_NUMBERS = 1 << 26
_MAX_COMPLETIONS = 8


def log_weights(
    tensors: Tensor, records: Tensor, effects: Callable[[], Tensor], bras: Tensor | None, lost: Tensor, mixture: int
) -> Tensor:
    """log ⟨ψ|E|ψ⟩ (B, S) of each record's effect E, by the fastest contraction that is exact for them.

    The tensors are isometric from the left, and the states share their records (1, S, L). `effects` makes theirs, as
    `mixed_log_weights` takes them, and `bras` gives them too where all have rank one. `lost` (S, L) marks the missing
    tokens, and lies on the CPU, so that no choice waits for a GPU.
    """
    if bras is None:
        return mixed_log_weights(tensors, effects(), records.expand(len(tensors), -1, -1), mixture)
    if not lost.any():
        return rank_one_log_weights(tensors, bras, records, mixture)
    unknown = lost & ((~lost).cumsum(1) > 0)  # the leftmost ones cost nothing
    is_few = float(bras.shape[1]) ** unknown.sum(1) <= _MAX_COMPLETIONS
    few, many = (sent(np.flatnonzero(which), records.device) for which in (is_few, ~is_few))
    found = tensors.real.new_zeros(len(tensors), len(lost))
    if len(few):
        found[:, few] = _summed_over_completions(tensors, bras, records[0, few], unknown[is_few], mixture)
    if len(many):
        found[:, many] = mixed_log_weights(tensors, effects(), records[:, many].expand(len(tensors), -1, -1), mixture)
    return found


def rank_one_log_weights(tensors: Tensor | SparseTensors, bras: Tensor, records: Tensor, mixture: int) -> Tensor:
    """`pure_log_weights` of records with no missing token, in the way that suits the tensors and their device."""
    if isinstance(tensors, SparseTensors):
        if records.is_cpu:
            return sparse_log_weights(tensors, bras, records, mixture)
        tensors = tensors.dense()
    states, sites, bond, physical, _ = tensors.shape
    leaves = -(-sites // sites_in_a_leaf(bond, physical))
    is_tree = suits_a_tree(records.device, states * records.shape[1], leaves, bond)
    return (tree_log_weights if is_tree else pure_log_weights)(tensors, bras, records, mixture)


def _summed_over_completions(tensors: Tensor, bras: Tensor, records: Tensor, unknown: Tensor, mixture: int) -> Tensor:
    """Of records (S, L), with each way to fill in their `unknown` tokens spelt out: that is still D² a site."""
    tokens = bras.shape[1]
    ways = tokens ** unknown.sum(1)
    owner = torch.repeat_interleave(ways)
    way = torch.arange(len(owner)) - (ways.cumsum(0) - ways)[owner]
    holes = unknown[owner]
    digits = way[:, None] // tokens ** (holes.cumsum(1) - 1).clamp(min=0) % tokens  # of its number, in base K
    owner, way, holes, digits = (sent(part.numpy(), records.device) for part in (owner, way, holes, digits))
    weights = pure_log_weights(tensors, bras, torch.where(holes, digits, records[owner])[None], mixture)
    table = weights.new_full((len(tensors), len(records), int(ways.max())), -torch.inf)
    table[:, owner, way] = weights
    return table.logsumexp(2)


def pure_log_weights(tensors: Tensor, bras: Tensor, records: Tensor, mixture: int = 1) -> Tensor:
    """log ⟨ψ|E|ψ⟩ (B, S) for rank-one effects E_k = |e_k⟩⟨e_k|, given as `bras` (L, K, d). It costs D² a site.

    A site with a token of K or more is skipped. That is exact for the leftmost sites where they are isometries.
    Records (1, S, L) are those of every state.
    """
    states, sites, bond, physical, _ = tensors.shape
    vectors = bras.new_zeros(states, 1, bond, records.shape[1])
    vectors[:, :, 0] = 1
    skipped = (records >= bras.shape[1]).permute(2, 0, 1)[:, :, None, None]
    chosen = bras[torch.arange(sites, device=records.device), records.clamp(max=bras.shape[1] - 1)]
    chosen = chosen.permute(2, 0, 3, 1).contiguous()[:, :, :, None]
    bras_first = physical > bond  # the order whose intermediate is the smaller
    matrices = (tensors.transpose(3, 4).flatten(2, 3) if bras_first else tensors.flatten(-2)).to(bras.dtype).unbind(1)
    skips = skipped.flatten(1).any(1).tolist() if records.is_cpu else [True] * sites
    total = torch.zeros((), device=records.device)
    for site in reversed(range(sites)):
        if bras_first:
            measured = matrices[site] @ chosen[site][:, :, 0].squeeze(0)
            moved = (measured.view(states, bond, bond, -1) * vectors).sum(2)[:, None]
        else:
            moved = (matrices[site] @ (chosen[site] * vectors).view(states, physical * bond, -1))[:, None]
        vectors = torch.where(skipped[site], vectors, moved) if skips[site] else moved
        if site % 2:
            scale = _squares(vectors.detach()).sum(2, keepdim=True).clamp(min=1e-30)
            vectors, total = vectors * scale.rsqrt(), total + scale.log()[:, 0, 0]
    return total + _squares(vectors[:, 0, :mixture]).sum(1).clamp(min=1e-30).log()


def mixed_log_weights(tensors: Tensor, effects: Tensor, records: Tensor, mixture: int = 1) -> Tensor:
    """log ⟨ψ|E|ψ⟩ (B, S) for any `effects` (B or 1, L, K, d, d). It costs D³ a site.

    A token of K or more is missing: its effect is the identity, which marginalises the site exactly.
    """
    at_once = max(1, _SAVED_NUMBERS // tensors.numel())
    if records.shape[1] <= at_once:
        return _mixed_log_weights(tensors, effects, records, mixture)
    # Each share of the shots is contracted again in the backward pass, so that memory stays bounded.
    shares = records.split(at_once, 1)
    return torch.cat(
        [checkpoint(_mixed_log_weights, tensors, effects, s, mixture, use_reentrant=False) for s in shares], 1
    )


def _mixed_log_weights(tensors: Tensor, effects: Tensor, records: Tensor, mixture: int) -> Tensor:
    states, _, bond, physical, _ = tensors.shape
    shots = records.shape[1]
    identity = torch.eye(physical, device=effects.device).expand(*effects.shape[:2], 1, -1, -1)
    effects, records = torch.cat([effects, identity], 2), records.clamp(max=effects.shape[2])
    tensors = tensors.to(effects.dtype)
    densities = tensors.new_zeros(states, shots, bond, bond)
    densities[..., 0, 0] = 1
    total, rows = torch.zeros((), device=records.device), torch.arange(states, device=records.device)[:, None]
    for tensor, effect, tokens in reversed(
        list(zip(tensors.unbind(1), effects.unbind(1), records.unbind(2), strict=True))
    ):
        # The effect goes into the bra's tensor once for each token, and not once for each shot.
        bras = torch.einsum("zkts,zatb->zksba", effect.expand(states, -1, -1, -1), tensor.conj()).flatten(2, 3)
        kets = densities.mT.reshape(states, shots * bond, bond) @ tensor.flatten(1, 2).mT
        kets = kets.view(states, shots, bond, bond, physical).permute(0, 1, 3, 4, 2).flatten(3)
        densities = kets @ bras[rows, tokens]
        scale = _trace(densities.detach()).clamp(min=1e-30)
        densities, total = densities * (1 / scale)[..., None, None], total + scale.log()
    return total + _trace(densities[..., :mixture, :mixture]).clamp(min=1e-30).log()


def log_norms(tensors: Tensor, mixture: int = 1) -> Tensor:
    """log ⟨ψ|ψ⟩ (B,): the weight of a record with every site missing."""
    states, sites, bond, physical, _ = tensors.shape
    if suits_a_tree(tensors.device, states, sites, bond**2):
        return tree_log_norms(tensors, mixture)
    nothing = torch.zeros(states, 1, sites, dtype=torch.long, device=tensors.device)
    return mixed_log_weights(tensors, tensors.new_zeros(1, sites, 0, physical, physical), nothing, mixture)[:, 0]


def states_of(tensors: Tensor, bonds: np.ndarray) -> list[Mps]:
    """Normalised, from so many vectors of each bond (L + 1,)."""
    arrays = tensors.detach().cpu().numpy()
    arrays = arrays.astype(np.promote_types(arrays.dtype, float))
    return [Mps.canonical([t[:a, :, :b] for t, a, b in zip(own, bonds, bonds[1:], strict=False)]) for own in arrays]


def _squares(amplitudes: Tensor) -> Tensor:
    return amplitudes.real**2 + amplitudes.imag**2 if amplitudes.is_complex() else amplitudes**2


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).real.sum(-1)
