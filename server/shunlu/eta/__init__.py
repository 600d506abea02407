"""Predicts a courier delivery's time (ETA), stage by stage."""
