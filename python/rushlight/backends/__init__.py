"""Switches of the libraries that PyTorch calls. Only those of `cuda` and `cudnn` change anything."""

from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight.backends import cpu, cuda, cudnn, mha, mkl, mkldnn, mps  # noqa: F401

lazy_exports(
    globals(),
    {},
    submodules=["cpu", "cuda", "cudnn", "mha", "mkl", "mkldnn", "mps", "openmp", "opt_einsum", "quantized"],
)
