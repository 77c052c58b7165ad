"""What is made of a document: one file for each step, and the runner that batches them."""
