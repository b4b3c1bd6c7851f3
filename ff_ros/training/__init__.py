"""Trainers, and the data they draw on."""
