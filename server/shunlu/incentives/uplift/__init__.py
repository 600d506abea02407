"""From a campaign's table to an uplift model and its report. pipeline.py has the stages."""
