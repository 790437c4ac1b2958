"""The best comparator in hindsight."""
