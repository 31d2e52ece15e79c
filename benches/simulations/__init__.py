"""The seeded simulations behind the tables in docs/. Each yields a header, and then its rows."""
