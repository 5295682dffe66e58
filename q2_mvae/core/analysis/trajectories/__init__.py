"""How subjects change over time: a second stage on the coordinates of a fit."""
