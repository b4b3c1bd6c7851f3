"""Procedural shapes and scenes, and a depth camera with real faults."""
