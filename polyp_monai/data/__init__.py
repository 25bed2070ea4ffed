"""Pairing, manifests, splits, checks, MONAI transforms and synthetic phantoms."""
