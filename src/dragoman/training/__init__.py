"""The one trainer that every network shares."""
