"""`shunlu load` sends synthetic traffic at set rates."""
