"""This package signs people in, by password, link, provider and second factor, and signs hosts in by OAuth."""
