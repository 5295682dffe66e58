"""How work runs on any device and any number of workers, whichever method asks for it."""
