"""Text, figures and the HTML page, drawn from a result's fields."""
