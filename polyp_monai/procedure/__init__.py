"""From the frames of a video, taken one at a time, to its findings."""
