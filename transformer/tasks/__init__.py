"""What differs between tasks. Each has a folder with the same files, and a `TASK` that joins them.

fields       its own config fields
data         from files to rows
objective    the model and its loss
predictor    the trained model in use
evaluation   its scores
"""
