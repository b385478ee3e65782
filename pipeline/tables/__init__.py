"""Tables: reading, the plan of columns, the split, seen rows and generated data."""
