"""Tables, migrations and transactions: the only place with SQL."""
