"""Results of regression for people: as sentences, as text for a terminal, and as a page."""
