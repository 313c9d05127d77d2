import pytest


@pytest.fixture(scope="session")
def pytorch():
    """Real PyTorch, as an oracle. Tests that ask for it are skipped where it is not installed."""
    return pytest.importorskip("torch")
