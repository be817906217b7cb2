"""From a store's tables to measures, intervals and verdicts. No torch, Ray or plotting."""
