"""What incentives learn and plan offline."""
