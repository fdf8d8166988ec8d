"""Steps that change a `Sample`. None of them knows a host."""
