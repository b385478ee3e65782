"""Matrix products in bfloat16: up to four times as fast, with 8 bits a number instead of 24."""

import torch
from torch import Tensor
from torch.backends import mkldnn

# Multiplications in one member's product. With fewer, a call's own 20 µs outweigh the gain.
LARGE_PRODUCT = 1_500_000


def has_bfloat16() -> bool:
    """Elsewhere torch emulates it, many times slower than float32."""
    in_hardware = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return bool(in_hardware and mkldnn.is_available() and mkldnn.enabled)


def product(left: Tensor, right: Tensor, rounds: bool) -> Tensor:
    return left.bfloat16().bmm(right.bfloat16()).float() if rounds else left.bmm(right)
