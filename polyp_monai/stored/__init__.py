"""What a bundle folder holds, read and written as plain data."""
