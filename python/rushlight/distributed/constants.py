"""How long an operation waits for the other ranks, unless its group says otherwise."""

from datetime import timedelta

default_pg_timeout = timedelta(minutes=30)
default_pg_nccl_timeout = timedelta(minutes=10)
