"""What a fitted model can tell: compositions, pairs of features, and how good it is."""
