"""What every other module needs: errors, deadlines, runs, text, paths and arrays."""
