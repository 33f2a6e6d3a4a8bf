"""Preparing text, and laying its tokens out in rows."""
