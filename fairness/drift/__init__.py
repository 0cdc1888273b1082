"""What has moved around an alarm, and why. None of it is a breach."""
