"""What tasks learn from: a source opened once, as graphs or as images."""
