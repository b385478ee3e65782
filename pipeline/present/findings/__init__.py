"""A finding is a function from frozen values to its part of a `Result`: its numbers and words."""
