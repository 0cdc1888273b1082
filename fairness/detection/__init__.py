"""The sequential detector, which raises an alarm with a bounded chance of a false one."""
