"""A MONAI Label app and its server."""
