"""`autograd.gradcheck` names this module and its function. Importing the module hides that, so it is callable."""

from __future__ import annotations

import sys
from types import ModuleType

from rushlight.autograd._gradcheck import GradcheckError, gradcheck, gradgradcheck

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class _CallableModule(ModuleType):
    __call__ = staticmethod(gradcheck)


sys.modules[__name__].__class__ = _CallableModule
