"""Several tables from the same samples: a second stage on a fit of each."""
