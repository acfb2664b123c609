"""Measuring rankings against labelled cases, and fitting the weights."""
