"""The compiled steps that superpixel methods share."""
