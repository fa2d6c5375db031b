"""The variable to cluster, as a lattice of cells at each step."""
