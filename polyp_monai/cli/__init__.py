"""The `polyp-monai` command: argument parsing and printing."""
