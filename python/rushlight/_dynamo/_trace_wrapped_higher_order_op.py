"""transformers builds some attention masks under `vmap`, inside the context below."""

import contextlib


class TransformGetItemToIndex(contextlib.nullcontext[None]):
    """Lets `vmap` batch a subscript that is a tensor with no dimensions. Ours always can."""
