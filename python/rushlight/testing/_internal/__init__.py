"""What test suites written in the style of PyTorch's own import."""
