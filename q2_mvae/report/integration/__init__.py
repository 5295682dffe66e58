"""The report of `integrate`."""
