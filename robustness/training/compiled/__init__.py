"""One trial's recorded step as a C++ function, which a CPU runs for each trial of a pack in turn.

A small model's whole step then stays in the core's cache. `torch.compile` takes ten times as long
to build each pair of task and optimizer, which for most studies is longer than it saves.

    lowering: torch operations -> program -> source: C++ -> building: a library -> kernel: calls
"""
