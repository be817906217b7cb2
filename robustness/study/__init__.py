"""The study file, its grids and the identity of a trial."""
