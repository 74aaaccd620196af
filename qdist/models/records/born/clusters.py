"""A start for the sequence machine, from clusters of the training sequences.

Gradient descent from random tensors sticks far from the best likelihood. Here each member of the mixture begins
as a model of one neighbourhood of sequences, from a few near copies to a whole clade. Its bond vectors are the
clusters of what those sequences look like around each bond, and its tensors the square roots of their transitions.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_SCALES = ((0.16, 1.0), (0.06, 3.0), (0.78, 0.75))
"""For each size of neighbourhood: its share of the members, and how many times over they cover the data."""
_REACH = 16  # sites over which a letter's say in the clusters fades
_PSEUDOCOUNT = 0.3
_ROWS_A_CLUSTER = 32


def start_from_clusters(records: Tensor, tokens: int, members: int, bond: int) -> tuple[Tensor, Tensor]:
    """Tensors (E, L, D, K, D), in no particular gauge, and the members' log weights (E,), for records (M, L)."""
    letters = F.one_hot(records.clamp(max=tokens), tokens + 1)[..., :tokens].float()
    prior = F.normalize(letters.mean(0) + 0.03 / tokens, p=1, dim=1)
    tensors: list[Tensor] = []
    weights = []
    for share, cover in _SCALES if members >= 16 else [(1.0, 3.0)]:
        count = members - sum(map(len, tensors)) if share > 0.5 else round(share * members)
        size = min(len(records), max(2, round(cover * len(records) / count)))
        rows = _neighbourhoods(letters.flatten(1), count, size, _ROWS_A_CLUSTER * bond)
        # A sequence in many neighbourhoods is shared out among them.
        portion = 1 / torch.bincount(rows.flatten())[rows]
        weights.append(portion.sum(1) / portion.sum())
        tensors.append(_transitions(letters[rows], portion.sqrt() / portion.sqrt().mean(1, keepdim=True), prior, bond))
    return torch.cat(tensors), torch.cat(weights).log()


def _neighbourhoods(points: Tensor, count: int, size: int, kept: int) -> Tensor:
    """Rows (count, ≤ kept) among the `size` nearest to each centre. Centres favour what none is near yet."""
    lengths = points.sum(1)
    nearest, rows = lengths / 4, []
    for _ in range(count):
        centre = torch.multinomial(nearest + 0.1, 1)[0]
        distance = (lengths + lengths[centre]) / 2 - points @ points[centre]
        nearest = torch.minimum(nearest, distance)
        near = (distance + torch.rand(len(points))).topk(size, largest=False).indices
        rows.append(near[torch.randperm(size)[:kept]])
    return torch.stack(rows)


def _transitions(letters: Tensor, weights: Tensor, prior: Tensor, bond: int) -> Tensor:
    """From one-hot `letters` (E, n, L, K) with `weights` (E, n), and the letters' overall frequencies (L, K)."""
    members, rows, sites, _ = letters.shape
    before = F.one_hot(torch.zeros(members, rows, dtype=torch.long), bond).float()
    after, tensors = F.one_hot(torch.randint(bond, (members, rows)), bond).float(), []
    for site in range(sites):
        near = slice(max(0, site - 2 * _REACH), site + 1 + 2 * _REACH)
        fading = torch.exp(-(torch.arange(sites)[near] - site - 0.5).abs() / (2 * _REACH))
        after = _k_means((letters[:, :, near] * fading[:, None]).flatten(2), after)
        counts = torch.einsum("ena,enk,enb->eakb", before * weights[..., None], letters[:, :, site], after)
        # An unseen letter is as common as here and overall, and leads where its cluster usually goes.
        local = F.normalize(counts.sum((1, 3)) + 2 * prior[site], p=1, dim=1)
        usual = F.normalize(counts.sum(2, keepdim=True) + 1e-3 * torch.eye(bond)[:, None], p=1, dim=3)
        counts = counts + _PSEUDOCOUNT * (local + prior[site])[:, None, :, None] / 2 * usual
        tensors.append((counts / counts.sum((2, 3), keepdim=True)).sqrt())
        before = after
    return torch.stack(tensors, 1)


def _k_means(points: Tensor, assigned: Tensor) -> Tensor:
    """Two rounds from the one-hot clusters `assigned` (E, n, D). An empty one moves to a point badly served."""
    clusters = assigned.shape[2]
    for _ in range(2):
        sizes = assigned.sum(1)[..., None]
        centres = assigned.mT @ points / sizes.clamp(min=1)
        picked = torch.multinomial((points - assigned @ centres).square().sum(2) + 1e-6, clusters, replacement=True)
        centres = torch.where(sizes > 0, centres, points.take_along_dim(picked[..., None], 1))
        assigned = F.one_hot((centres.square().sum(2)[:, None] - 2 * points @ centres.mT).argmin(2), clusters).float()
    return assigned
