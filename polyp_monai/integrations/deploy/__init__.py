"""A MONAI Deploy application."""
