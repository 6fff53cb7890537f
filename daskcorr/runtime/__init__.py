"""Where work runs, how it is cut up, and how much memory it may take."""

from daskcorr.runtime import forking

forking.watch()
