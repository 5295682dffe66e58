"""The report of `trajectories`."""
