"""Training of uplift models, from a campaign's table to a report. pipeline.py has the stages."""
