"""The model that gives each note its chance of helping, and the hint that follows from it."""
