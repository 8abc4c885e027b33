"""From a fitted model to a price: explanations, reviews and rating tables."""
