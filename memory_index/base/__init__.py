"""What every other module needs: errors, deadlines, text, paths and arrays."""
