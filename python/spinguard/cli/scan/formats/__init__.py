"""One module a file format. Each has `batches(source)`, which yields the file as batches of rows."""
