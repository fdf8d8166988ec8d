"""`fastmask init`: guessing layouts from a folder's files, then trying each guess with the real readers."""
