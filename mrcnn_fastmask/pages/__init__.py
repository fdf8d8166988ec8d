"""What HTML pages are made of: a template, pictures and plots."""
