"""A comparison or a trend as one file to send, in the look of the calibration report."""
