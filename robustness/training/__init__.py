"""Trains one pack on one device. Nothing here needs Ray."""
