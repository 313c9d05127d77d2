"""Extensions that link to libtorch cannot be built. Libraries read these names to describe their environment."""

CUDA_HOME = ROCM_HOME = None
