"""The config's layers, and the project that they apply to."""
