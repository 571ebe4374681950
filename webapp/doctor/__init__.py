"""`runyard-server doctor`: checks that change nothing, each with its remedy."""
