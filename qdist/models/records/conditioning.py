"""From conditions to features of sites and of pairs of sites, through the dataset's geometry.

The same weights serve every site and edge. That is what lets a hundred training conditions generalise.
"""

import numpy as np
import torch
from torch import Tensor, nn

from qdist.devices import sent
from qdist.schema.geometry import Geometry
from qdist.schema.space import RecordSpace

_LOG_FLOOR = 0.01  # of a typical value; below it the logarithm turns linear
REACH = 24  # edges; pairs further apart are all "far"


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def directed_edges(geometry: Geometry) -> np.ndarray:
    """(2E, 2): every edge, then every edge reversed."""
    edges = np.array(geometry.edges, int).reshape(-1, 2)
    return np.concatenate([edges, edges[:, ::-1]])


def fringe_features(space: RecordSpace, conditions: Tensor) -> Tensor:
    """The cosine and sine (G, 2F) of each fringe that the shots show. A smooth network would flatten them."""
    fringes, names = space.survey.fringes, space.geometry.condition_names
    if not fringes:
        return conditions[:, :0]
    waves = np.array([[f.origin for f in fringes], [f.frequency for f in fringes]])
    origins, frequencies = sent(waves, conditions.device).to(conditions.dtype)
    phases = (torch.stack([conditions[:, names.index(f.condition)] for f in fringes], 1) - origins) * frequencies
    return 2**0.5 * torch.cat([phases.cos(), phases.sin()], -1)


class ConditionFeatures(nn.Module):
    """Standardised conditions, laid on the sites and directed edges that they touch."""

    shift: Tensor
    scale: Tensor
    floor: Tensor
    kind: Tensor
    scaled: Tensor
    placement: Tensor

    def __init__(self, space: RecordSpace) -> None:
        super().__init__()
        geometry, conditions = space.geometry, space.geometry.conditions
        kinds = sorted({condition.kind for condition in conditions})
        self.space, self.width = space, 2 * len(kinds) + 2 * len(space.survey.fringes) + 1
        self.edge_logarithms = sorted({2 * kinds.index(c.kind) + 1 for c in conditions if len(c.sites) == 2})
        """Which features are the logarithm of a value on an edge."""
        row_of = {(i, j): geometry.sites + e for e, (i, j) in enumerate(directed_edges(geometry).tolist())}
        # Each place reads one column for each kind; column p stands for "none here".
        placement = np.full((geometry.sites + len(row_of), len(kinds)), len(conditions))
        for column, condition in enumerate(conditions):
            match condition.sites:
                case (i, j):
                    placement[[row_of[i, j], row_of[j, i]], kinds.index(condition.kind)] = column
                case (i,):
                    placement[i, kinds.index(condition.kind)] = column
                case _:
                    placement[:, kinds.index(condition.kind)] = column
        kind = torch.tensor([kinds.index(condition.kind) for condition in conditions], dtype=torch.long)
        self.register_buffer("placement", torch.from_numpy(placement), persistent=False)
        self.register_buffer("kind", kind, persistent=False)
        self.register_buffer("scaled", torch.from_numpy(space.scaled), persistent=False)
        self.register_buffer("floor", torch.ones(len(kinds)))
        self.register_buffer("shift", torch.zeros(len(kinds), 2))
        self.register_buffer("scale", torch.ones(len(kinds), 2))

    def prepare(self, conditions: np.ndarray) -> None:
        values = self._without_scale(torch.as_tensor(conditions, dtype=torch.float32))
        for kind in range(len(self.floor)):
            self.floor[kind] = _LOG_FLOOR * values[:, self.kind == kind].abs().mean() or 1
            raw = self._raw(values)[:, self.kind == kind].flatten(0, 1)
            self.shift[kind] = raw.mean(0)
            spread = raw.std(0, correction=0)
            self.scale[kind] = torch.where(spread > 1e-6 * raw.abs().mean(0), spread, raw.abs().mean(0).clamp(min=1))

    def forward(self, conditions: Tensor, stretch: Tensor | float = 1) -> tuple[Tensor, Tensor]:
        """Features of the sites (G, L, width) and the directed edges (G, 2E, width), of `stretch` times the values."""
        values = self._without_scale(conditions)
        standard = (self._raw(torch.where(self.scaled, stretch * values, values)) - self.shift[self.kind]) / self.scale[
            self.kind
        ]
        placed = nn.functional.pad(standard, (0, 0, 0, 1))[:, self.placement].flatten(2)
        waves = fringe_features(self.space, conditions)[:, None].expand(-1, placed.shape[1], -1)
        placed = nn.functional.pad(torch.cat([placed, waves], -1), (0, 1), value=1.0)
        return placed[:, : self.space.sites], placed[:, self.space.sites :]

    def _without_scale(self, conditions: Tensor) -> Tensor:
        sizes = (conditions.abs() * self.scaled).sum(-1, keepdim=True) / self.scaled.sum().clamp(min=1)
        return torch.where(self.scaled, conditions / sizes.clamp(min=1e-30), conditions)

    def _raw(self, values: Tensor) -> Tensor:
        """Each value and a logarithm of it, since ground states follow ratios of couplings."""
        return torch.stack([values, torch.asinh(values / self.floor[self.kind])], -1)


class GraphEncoder(nn.Module):
    """Message passing along directed edges: each hears of the other edges at its two ends."""

    ends: Tensor

    def __init__(self, space: RecordSpace, width: int, rounds: int) -> None:
        super().__init__()
        self.features = ConditionFeatures(space)
        self.register_buffer("ends", torch.from_numpy(directed_edges(space.geometry).T.copy()), persistent=False)
        self.site_input = nn.Linear(self.features.width, width)
        self.edge_input = nn.Linear(self.features.width, width)
        self.rounds = nn.ModuleList(mlp(4 * width, 2 * width, width) for _ in range(rounds))

    def forward(self, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Features of the sites (G, L, width) and the directed edges (G, 2E, width)."""
        site_features, edge_features = self.features(conditions)
        own, edges = self.site_input(site_features), self.edge_input(edge_features)
        tail, head = self.ends
        for update in self.rounds:
            sites = own.index_add(1, head, edges)
            reverse = edges.roll(edges.shape[1] // 2, 1)
            others = [sites.index_select(1, tail) - reverse, sites.index_select(1, head) - edges]
            edges = edges + update(torch.cat([edges, reverse, *others], -1))
        return own.index_add(1, head, edges), edges


class PairEncoder(nn.Module):
    """Features of each ordered pair of sites, from their distance and from the edges between them.

    Edges at even and at odd steps of a path are summed apart: in an antiferromagnet the correlation of two
    spins follows the alternating product of the couplings that join them.
    """

    distance: Tensor
    paths: Tensor

    def __init__(self, space: RecordSpace, inputs: int, width: int) -> None:
        super().__init__()
        distances = space.geometry.distances()
        distances[distances >= min(space.sites, REACH + 1)] = REACH + 1
        self.register_buffer("distance", torch.from_numpy(distances), persistent=False)
        self.register_buffer("paths", _shortest_path_shares(space.geometry, distances), persistent=False)
        self.by_distance = nn.Embedding(REACH + 2, width)
        self.by_edge = nn.Linear(inputs, 2 * width)
        self.by_site = nn.Linear(inputs, 2 * width)
        self.mix = mlp(width, 2 * width, width)

    def forward(self, sites: Tensor, edges: Tensor) -> Tensor:
        """(G, L, L, width)"""
        groups, length, _ = sites.shape
        first, second = self.by_site(sites).chunk(2, -1)
        steps = self.by_edge(edges).reshape(groups, -1, first.shape[-1]).transpose(0, 1).flatten(1)
        along = torch.sparse.mm(self.paths, steps).view(length, length, groups, -1).permute(2, 0, 1, 3)
        pairs = self.by_distance(self.distance) + 0.5 * (along + first[:, :, None] + second[:, None])
        return pairs + self.mix(pairs)


def _shortest_path_shares(geometry: Geometry, distances: np.ndarray) -> Tensor:
    """Sparse (L², 2E·2): the share of shortest paths i → j that cross each directed edge at an even or odd step."""
    adjacency, edges = geometry.adjacency().astype(float), directed_edges(geometry)
    count = np.eye(geometry.sites)
    for hops in range(1, min(REACH, distances.max()) + 1):
        count += (count * (distances == hops - 1)) @ adjacency * (distances == hops)
    entries = [np.zeros((3, 0))]
    for edge, (a, b) in enumerate(edges):
        i, j = np.nonzero((distances[:, a, None] + 1 + distances[b] == distances) & (distances <= REACH))
        share = count[i, a] * count[b, j] / count[i, j]
        entries.append(np.stack([i * geometry.sites + j, 2 * edge + distances[i, a] % 2, share]))
    table = torch.from_numpy(np.concatenate(entries, 1))
    size = (geometry.sites**2, 2 * len(edges))
    with torch.sparse.check_sparse_tensor_invariants():
        return torch.sparse_coo_tensor(table[:2].long(), table[2].float(), size).coalesce()
