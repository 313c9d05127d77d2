"""Turns the operator table into C++ and type stubs. docs/operators.md describes the table."""
