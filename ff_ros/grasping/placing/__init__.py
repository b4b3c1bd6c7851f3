"""Where an object can be put down, and which way up."""
