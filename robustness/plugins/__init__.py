"""Finding optimizers and workloads, telling their code apart, and taking it to workers."""
