"""A layer and a task for `transformer`, written as a user of it would write them."""
