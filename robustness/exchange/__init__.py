"""Other tools' sweeps into a store, and a store out to Optuna. No torch, no Ray."""
