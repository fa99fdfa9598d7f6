"""Error structures for GLS. Each transforms a least-squares problem."""
