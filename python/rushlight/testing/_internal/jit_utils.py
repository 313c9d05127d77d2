from rushlight.testing._internal.common_utils import TestCase

# Scripting and tracing keep no state between tests that would have to be reset.
JitTestCase = TestCase
