"""CFA-PVT: stage bridging, feature enhancement and a global adaptive module."""
