"""The page of `evaluate`, with a module for each of its sections."""
