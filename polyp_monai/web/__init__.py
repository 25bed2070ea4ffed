"""Serving pages to this machine alone."""
