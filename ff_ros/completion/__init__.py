"""From an object's views to its whole shape."""
