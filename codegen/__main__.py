"""Generates C++ from the operator table."""

import argparse
import sys
from pathlib import Path

import yaml

from .cuda import table_files
from .gen import Generator, write_changed
from .model import TableError
from .table import read_table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m codegen", description=__doc__)
    parser.add_argument("table", type=Path, help="the folder of YAML files")
    parser.add_argument("output", type=Path, help="the folder to write to")
    options = parser.parse_args()
    try:
        families = read_table(options.table)
        write_changed(options.output, Generator(families).files() | table_files(families))
    except (TableError, yaml.YAMLError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
