"""Where tensors live, and in which precision they are multiplied."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

_SMALL_GPU = 16 << 30
"""The memory that is assumed of any other device."""
_SHARES = 16  # several actors may share a GPU


def default_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def memory_of(device: torch.device) -> int:
    """In bytes: all of a GPU's, and not what is free, so that a result does not depend on other jobs."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else _SMALL_GPU


def shots_in_a_pass(device: torch.device, bytes_each: int, on_a_cpu: int) -> int:
    """On a CPU they should stay in the cache. On a GPU a pass costs its launches, so it takes a share of the memory."""
    return on_a_cpu if device.type == "cpu" else max(1, memory_of(device) // _SHARES // bytes_each)


def sent(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """A copy to a GPU that does not wait for the work that is queued there."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def precision(device: torch.device, bfloat16: bool) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=bfloat16)


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN rounds the float32 inputs of convolutions and recurrent layers to three digits."""
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before
