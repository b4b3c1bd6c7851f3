"""Closed loops in a simulated cell: clearing it, placing things, and checking the scores of grasps."""
