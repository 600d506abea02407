"""`shunlu load`: made-up traffic at a set rate."""
