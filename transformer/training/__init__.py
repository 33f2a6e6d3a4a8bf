"""The optimiser, the mesh, the jitted step and the one loop."""
