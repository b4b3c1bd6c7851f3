"""Public data sets, as their own tools lay them out on disk."""
