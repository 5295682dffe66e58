"""Which features and clades differ with a metadata column. `analysis` puts the steps together."""
