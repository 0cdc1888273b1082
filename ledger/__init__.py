"""What happened to a monitor: typed entries, the incidents and changes they add up to, reviews."""
