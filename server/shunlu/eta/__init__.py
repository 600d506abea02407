"""A courier delivery's time, stage by stage."""
