"""The stand-in must catch the faults that a GPU would have, or its passing means little."""

import ctypes
import os
import struct

import pytest

import rushlight as torch

pytestmark = pytest.mark.usefixtures("standin")


def run_kernel(body, tensor, threads=64, address=None):
    """Runs `body`, in which `x` is the tensor's data and `t` the thread. Returns the driver's complaint, or None."""
    folder = os.environ["RUSHLIGHT_CUDA_LIBRARIES"]
    driver, nvrtc = (ctypes.CDLL(f"{folder}/{name}") for name in ("libcuda.so.1", "libnvrtc.so.13"))
    program, module, function = (ctypes.c_void_p() for _ in range(3))
    source = f"struct A {{ int* x; }};\n__global__ void k(A a) {{ int* x = a.x; int t = threadIdx.x; {body} }}"
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"", 0, None, None)
    nvrtc.nvrtcAddNameExpression(program, b"k")
    assert nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"--gpu-architecture=sm_90")) == 0
    image, size, text = ctypes.create_string_buffer(1 << 20), ctypes.c_size_t(8), ctypes.c_char_p()
    nvrtc.nvrtcGetCUBIN(program, image)
    torch.cuda.init()
    assert driver.cuModuleLoadData(ctypes.byref(module), image) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(function), module, b"lowered k") == 0
    argument = ctypes.create_string_buffer(struct.pack("P", address or tensor.data_ptr()))
    extra = (ctypes.c_void_p * 5)(1, ctypes.addressof(argument), 2, ctypes.addressof(size), 0)
    result = driver.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, None, None, extra) or driver.cuCtxSynchronize()
    driver.cuGetErrorString(result, ctypes.byref(text))
    return text.value.decode() if result else None


@pytest.fixture
def x(monkeypatch):
    monkeypatch.delenv("RUSHLIGHT_STANDIN_LOG", raising=False)
    return torch.zeros(64, dtype=torch.int32, device="cuda")


def test_threads_meet_at_barriers_and_shuffles(x):
    body = "__shared__ int s[64]; s[t] = t; __syncthreads(); x[t] = __shfl_xor_sync(~0U, s[63 - t], 1);"
    assert run_kernel(body, x) is None
    assert x.tolist() == [63 - (t ^ 1) for t in range(64)]


def test_a_missing_barrier_gives_wrong_values(x):
    assert run_kernel("__shared__ int s[64]; s[t] = t; x[t] = s[63 - t];", x) is None
    assert x.tolist() != list(range(63, -1, -1))


@pytest.mark.parametrize(
    "body, complaint",
    [
        ("x[t + 1] = 0;", "illegal memory access"),
        ("x[t] = x[t - 1];", "illegal memory access"),
        ("*(long*)(x + 1) = 0;", "misaligned"),
        ("struct alignas(16) P { int v[4]; }; *(P*)x = *(P*)(x + 2);", "misaligned"),
        ("__shared__ int s[32]; s[t] = 0;", "out of bounds"),
        ("if (t == 0) __syncthreads(); else __syncwarp();", "never comes"),
    ],
)
def test_faults_are_caught(x, body, complaint):
    assert complaint in run_kernel(body, x)


def test_a_kernel_cannot_reach_the_host_or_another_gpu(x):
    for other in (x.cpu(), x.to("cuda:1")):
        assert "illegal memory access" in run_kernel("x[0] = 1;", x, address=other.data_ptr())


def test_launch_limits_hold(x):
    assert "invalid launch configuration" in run_kernel("", x, threads=1025)


def test_the_host_cannot_reach_device_memory(run_python):
    program = "import ctypes; x = torch.ones(1).cuda(); ctypes.string_at(x.data_ptr(), 4)"
    assert "Segmentation fault" in run_python(program, fails=True, PYTHONFAULTHANDLER="1")


def test_a_stream_that_does_not_wait_reads_stale_values():
    x, side = torch.zeros(3).cuda(), torch.cuda.Stream()
    x += 1
    with side:
        assert x.tolist() == [0, 0, 0]


def test_only_a_variable_of_the_tests_brings_the_standin_in(run_python):
    program = "assert not torch.cuda.is_available() or not torch.cuda.get_device_name().startswith('Stand-in')"
    run_python(program, RUSHLIGHT_CUDA_LIBRARIES=None)
