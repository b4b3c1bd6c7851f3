"""Masks for the things that a text names."""
