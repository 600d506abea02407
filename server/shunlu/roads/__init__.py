"""The road network: importing it, keeping it in a folder, and routing on it."""
