"""Times every job on shapes, data and layouts drawn from a seed, and ranks the seconds lost."""
