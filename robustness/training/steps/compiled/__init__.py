"""One trial's recorded step as a C++ function, which a CPU runs for each trial of a pack in turn.

A small model's whole step then stays in the core's cache. docs/performance.md sets it beside
`torch.compile`. ResNet20 gains from fusing what lies between convolutions, and from its weight
gradients. To go much further needs fewer multiplications, as in Winograd's method.

    lowering: torch operations -> program -> source: C++ -> building: a library -> kernel: calls
"""
