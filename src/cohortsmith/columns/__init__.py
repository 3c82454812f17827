"""A study's columns: their layout, and how their values become the model's classes and back."""
