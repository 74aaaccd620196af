"""More training shots for free, from the symmetries that a dataset declares."""

import torch
from torch import Tensor, nn

from qdist.models.records.base import Batch
from qdist.schema.space import RecordSpace
from qdist.schema.symmetries import token_permutations


class SpinRotations(nn.Module):
    """Relabels each shot's outcomes by a random global spin symmetry of the state."""

    table: Tensor

    def __init__(self, space: RecordSpace) -> None:
        super().__init__()
        permutations = torch.arange(space.tokens)[None]
        if not space.alphabet:
            permutations = torch.from_numpy(token_permutations(space.povm, space.symmetries))
        if space.readout:  # it may favour one bit, and then only the bases may be exchanged
            confusion = torch.from_numpy(space.readout.confusion(space.povm))
            kept = [torch.allclose(confusion[:, order][:, :, order], confusion) for order in permutations]
            permutations = permutations[torch.tensor(kept)]
        table = torch.arange(256).repeat(len(permutations), 1)
        table[:, : space.tokens] = permutations
        self.register_buffer("table", table, persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        choice = (batch.noise.uniform(batch.records.shape[1], 1) * len(self.table)).long()
        return self.table[choice, batch.records]
