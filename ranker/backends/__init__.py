"""The embedder, the describer, and the HTTP client that servers are asked with."""
