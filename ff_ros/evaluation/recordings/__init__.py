"""Measuring how ff_ros does on a recording."""
