"""A GPU on the CPU: the real kernel sources, compiled by g++, behind the real launch code."""
