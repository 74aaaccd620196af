"""One new site's attention over the keys and values of the sites before it.

`projected` (B, 3, heads, d) is its query, key and value. Both functions write the last two into `cache`
(2, B, heads, L, d) at `site`, and return what it attends to (B, heads, d).
"""

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional as F


def attend(projected: Tensor, cache: Tensor, site: int) -> Tensor:
    cache[..., site, :] = projected[:, 1:].transpose(0, 1)
    query = projected[:, 0, :, None].to(cache.dtype)
    with torch.autocast(cache.device.type, enabled=False):  # it would copy the whole cache at every site
        return F.scaled_dot_product_attention(query, *cache[..., : site + 1, :])[:, :, 0]


def attend_on_cpu(projected: Tensor, cache: Tensor, site: int) -> Tensor:
    """torch's kernel is made for many queries, and takes twice as long over one."""
    return torch.from_numpy(_attend(projected.detach().float().numpy(), cache.numpy(), site))


@njit(cache=True, fastmath=True, error_model="numpy")
def _attend(projected: np.ndarray, cache: np.ndarray, site: int) -> np.ndarray:
    shots, _, heads, width = projected.shape
    attended, weights = np.zeros((shots, heads, width), np.float32), np.empty(site + 1, np.float32)
    for shot in range(shots):
        for head in range(heads):
            query, keys, values = projected[shot, 0, head], cache[0, shot, head], cache[1, shot, head]
            for i in range(width):
                keys[site, i], values[site, i] = projected[shot, 1, head, i], projected[shot, 2, head, i]
            for earlier in range(site + 1):
                score = np.float32(0)
                for i in range(width):
                    score += query[i] * keys[earlier, i]
                weights[earlier] = score * np.float32(width**-0.5)
            highest, total, found = weights.max(), np.float32(0), attended[shot, head]
            for earlier in range(site + 1):
                weight = np.exp(weights[earlier] - highest)
                total += weight
                for i in range(width):
                    found[i] += weight * values[earlier, i]
            found /= total
    return attended
