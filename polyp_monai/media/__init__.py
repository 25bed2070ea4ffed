"""Images, masks, video, DICOM and NIfTI, in and out. Arrays are (H, W) and RGB. No PyTorch."""
