"""Measurements other than accuracy."""
