"""Safety gives advice before, during and after a ride."""
