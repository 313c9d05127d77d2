"""The table of operator samples, from which test_operators.py checks every operator.

A new operator needs a row in one of this package's modules: see `op` in table.py.
"""

import importlib
import pkgutil

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
