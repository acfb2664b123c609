"""Getting a model: its spec, the catalogue, downloads and conversion."""
