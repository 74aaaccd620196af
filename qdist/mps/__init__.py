"""Matrix product states, plain and SU(2)-symmetric: read-out and sampling."""
