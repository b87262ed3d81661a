"""The sparse matrix, its sorts and its products."""
