"""The parts of PyTorch's launcher that scripts import."""
