"""Trainers of the assembly models."""
