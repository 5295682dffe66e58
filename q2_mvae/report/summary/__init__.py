"""The page of `summarize`, with a module for each of its parts."""
