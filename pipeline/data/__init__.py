"""Reading tables, planning their columns, generating and splitting rows."""
