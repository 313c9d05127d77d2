"""The loader's parts: fetching, collation and worker processes."""
