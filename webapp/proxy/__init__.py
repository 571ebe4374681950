"""The way from a browser or a program to a job's exposed ports. `gate` is where a request comes in."""
