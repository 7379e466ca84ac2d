"""One file for each way to find superpixels."""
