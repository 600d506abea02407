"""What every trainer shares. The server never imports it."""
