"""What the recipes for BERT and its kin share."""
