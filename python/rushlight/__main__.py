import sys

from rushlight.cli import main, options_before_module

sys.exit(main(python_options=options_before_module()))
