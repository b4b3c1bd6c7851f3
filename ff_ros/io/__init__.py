"""Messages and files, to and from arrays."""
