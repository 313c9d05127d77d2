import sys

from rushlight.cli import main, options_before_module

if __name__ == "__main__":
    sys.exit(main(python_options=options_before_module()))
