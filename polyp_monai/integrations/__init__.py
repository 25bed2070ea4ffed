"""Thin adapters over the bundle and `Segmenter`: the MLflow registry, MONAI Label and MONAI Deploy."""
