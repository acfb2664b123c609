"""Sessions in the same terms for every host."""
