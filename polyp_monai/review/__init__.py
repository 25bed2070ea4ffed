"""Reviewing the findings in a folder of results, and turning the verdicts into labels."""
