"""Prediction over files and folders: what is read, what is written where, and continuing after a stop."""
