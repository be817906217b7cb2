"""Scheduling packs with Ray Tune, on a local Ray, a cluster or as a Ray job."""
