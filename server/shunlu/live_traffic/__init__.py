"""Live speeds and closures, from a caller's update to the speeds in force on a map."""
