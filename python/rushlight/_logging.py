"""The switches for the logs of PyTorch's compiler, which Rushlight does not write."""


def set_logs(**levels: object) -> None:
    pass
