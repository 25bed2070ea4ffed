"""Segmenting a source as it plays, with a page that shows it."""
