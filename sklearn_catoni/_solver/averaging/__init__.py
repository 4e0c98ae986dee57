"""``alpha="auto"``: a model average of fits along a path of cutoffs."""
