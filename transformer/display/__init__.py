"""Tables, fonts and pictures of attention. Nothing here knows a run or a task."""
