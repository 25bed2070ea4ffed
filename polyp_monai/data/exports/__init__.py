"""Readers of what labelling tools export, and of public sets with layouts of their own."""
