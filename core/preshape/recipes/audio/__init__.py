"""Recipes that take a recording to a speech model's input."""
