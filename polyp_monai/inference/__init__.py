"""From a frame to a mask and findings."""
