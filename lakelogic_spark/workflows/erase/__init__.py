"""`erase`: remove a subject from every table of some contracts, and keep it out."""
