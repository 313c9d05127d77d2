"""The constants that describe quantized tensors. The core knows nothing of them, so its functions refuse them."""

from __future__ import annotations

import rushlight as torch


class Constant:
    __module__ = "rushlight"

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class qscheme(Constant):
    __module__ = "rushlight"


class QuantizedDType(Constant):
    __module__ = "rushlight"
    is_floating_point = is_complex = False

    def __init__(self, name: str, integer: torch.dtype) -> None:
        super().__init__(name)
        self.integer, self.itemsize = integer, integer.itemsize

    @staticmethod
    def over(integers: torch.Tensor) -> QuantizedDType:
        for dtype in (quint8, qint8, qint32):
            if dtype.integer == integers.dtype:
                return dtype
        raise RuntimeError(f"no quantized dtype is made of {integers.dtype}")


quint8 = QuantizedDType("quint8", torch.uint8)
qint8 = QuantizedDType("qint8", torch.int8)
qint32 = QuantizedDType("qint32", torch.int32)

per_tensor_affine = qscheme("per_tensor_affine")
per_channel_affine = qscheme("per_channel_affine")
per_tensor_symmetric = qscheme("per_tensor_symmetric")
per_channel_symmetric = qscheme("per_channel_symmetric")
