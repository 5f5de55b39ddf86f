"""Building .mar and .war archives."""
