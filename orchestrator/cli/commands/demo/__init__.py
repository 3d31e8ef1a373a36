"""`crewline demo`, in the terminal or on the board."""
