"""What every other part stands on: input checks, run-length label maps and kernel compilation."""
