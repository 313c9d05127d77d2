"""Programs turn this off for speed. Rushlight never fills the memory that `empty` returns, whatever it is set to."""

fill_uninitialized_memory = False
