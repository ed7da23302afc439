"""What the studies share: how one is declared, run and shipped, and the data that several use."""
