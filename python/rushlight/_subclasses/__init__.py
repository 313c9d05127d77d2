"""Tools that stand in for real tensors."""
