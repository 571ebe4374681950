"""Talking to other servers: HTTP, S3 and the Hugging Face hub, behind one address guard."""
