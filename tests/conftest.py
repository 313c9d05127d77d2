import signal

import pytest

import rushlight

# A shell's background job ignores Ctrl-C, and so would the programs that the tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def pytorch():
    """Real PyTorch, as an oracle. Tests that ask for it are skipped where it is not installed."""
    return pytest.importorskip("torch")


@pytest.fixture
def defer_everything():
    """Makes compiled code defer its operators on small tensors too."""
    previous = rushlight._C._set_fewest_deferred_elements(0)
    yield
    rushlight._C._set_fewest_deferred_elements(previous)
