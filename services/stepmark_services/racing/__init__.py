"""Racing agents on one task in one repository."""
