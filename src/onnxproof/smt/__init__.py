"""Terms as SMT-LIB, and the solvers that answer the queries."""
