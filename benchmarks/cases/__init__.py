"""The rows of `everything.py`."""
