"""What a mitigation makes: a model and thresholds that decide the same way anywhere."""
