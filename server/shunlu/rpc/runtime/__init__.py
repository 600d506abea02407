"""The runtime is what every call goes through, whatever its service."""
