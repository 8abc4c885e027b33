"""The tariff model: rating tables that are fitted as tables. `fitting.py` gives the outline."""
