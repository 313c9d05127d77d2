"""How a launcher reports that its job has ended badly."""
