"""Labelled datasets: measuring a served model on one, and making one of a model's results."""
