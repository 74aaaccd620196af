import numpy as np
import torch

from qdist.models.records.base import Batch, Noise


def batch_of(records, conditions):
    records = torch.as_tensor(np.array(records)).long()
    keys = torch.arange(records[..., 0].numel()).view(records.shape[:2])
    return Batch(records, torch.as_tensor(conditions).float(), Noise(range(len(records)), torch.device("cpu")), keys)
