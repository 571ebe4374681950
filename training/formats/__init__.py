"""How users' data files are named, encoded and delimited. Both the recipes and the server read them."""
